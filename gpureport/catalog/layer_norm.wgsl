// y = (x - mean) / sqrt(variance + eps) * weight + bias along each row, one workgroup to a row.
#{ENABLE}
alias Element = #{TYPE};

struct Params { cols: u32, eps: f32 }

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read> weight: array<Element>;
@group(0) @binding(2) var<storage, read> bias: array<Element>;
@group(0) @binding(3) var<storage, read_write> y: array<Element>;
@group(0) @binding(4) var<uniform> p: Params;

const LANES = 64u;
var<workgroup> sums: array<f32, LANES>;

fn row_mean(sum: f32, lane: u32) -> f32 {
    sums[lane] = sum;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if (lane < step) { sums[lane] += sums[lane + step]; }
    }
    return workgroupUniformLoad(&sums[0]) / f32(p.cols);
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let start = group.x * p.cols;
    var sum = 0.0;
    for (var i = lane; i < p.cols; i += LANES) { sum += f32(x[start + i]); }
    let mean = row_mean(sum, lane);
    // A second pass, since mean(x * x) - mean * mean cancels when the spread is small.
    var squares = 0.0;
    for (var i = lane; i < p.cols; i += LANES) {
        let centred = f32(x[start + i]) - mean;
        squares += centred * centred;
    }
    let scale = inverseSqrt(row_mean(squares, lane) + p.eps);
    for (var i = lane; i < p.cols; i += LANES) {
        y[start + i] = Element((f32(x[start + i]) - mean) * scale * f32(weight[i]) + f32(bias[i]));
    }
}
