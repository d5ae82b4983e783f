// y = ((q - 8) * scale) @ x. A word holds eight 4-bit weights, lowest first, and each block of 32 has its own scale.
#{ENABLE}
alias Element = #{TYPE};

#include "matvec_rows.wgsl"

@group(0) @binding(3) var<storage, read> q: array<u32>;
@group(0) @binding(4) var<storage, read> scale: array<Element>;

fn words() -> u32 { return (p.cols + 7u) / 8u; }

fn product(row: u32, word: u32) -> f32 {
    let packed = q[row * words() + word];
    var sum = 0.0;
    for (var i = 0u; i < 8u; i++) {
        let column = word * 8u + i;
        if (column < p.cols) { sum += (f32(extractBits(packed, 4u * i, 4u)) - 8.0) * f32(x[column]); }
    }
    let blocks = (p.cols + 31u) / 32u;
    return sum * f32(scale[row * blocks + word / 4u]);
}
