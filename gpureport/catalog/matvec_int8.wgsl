// y = (q * scale) @ x. The weights are signed bytes with one scale to a row, and each row starts on a word.
#{ENABLE}
alias Element = #{TYPE};

#include "matvec_rows.wgsl"

@group(0) @binding(3) var<storage, read> q: array<u32>;
@group(0) @binding(4) var<storage, read> scale: array<Element>;

fn words() -> u32 { return (p.cols + 3u) / 4u; }

fn product(row: u32, word: u32) -> f32 {
    let weights = vec4f(unpack4xI8(q[row * words() + word]));
    var sum = 0.0;
    for (var i = 0u; i < 4u; i++) {
        let column = word * 4u + i;
        if (column < p.cols) { sum += weights[i] * f32(x[column]); }
    }
    return sum * f32(scale[row]);
}
