// y = a @ x.
#{ENABLE}
alias Element = #{TYPE};

#include "matvec_rows.wgsl"

@group(0) @binding(3) var<storage, read> a: array<Element>;

fn words() -> u32 { return p.cols; }

fn product(row: u32, column: u32) -> f32 { return f32(a[row * p.cols + column]) * f32(x[column]); }
