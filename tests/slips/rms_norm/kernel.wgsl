struct Params { cols: u32, eps: f32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;
var<workgroup> sums: array<f32, 32>;

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = group.x * p.cols;
    var sum = 0.0;
    for (var i = lane; i < p.cols; i += 32u) {
        let v = x[row + i];
        sum += v * v;
    }
    sums[lane] = sum;
    workgroupBarrier();
    for (var step = 16u; step > 0u; step /= 2u) {
        if (lane < step) { sums[lane] += sums[lane + step]; }
        workgroupBarrier();
    }
    let mean = sums[0] / f32(p.cols);
    let scale = inverseSqrt(mean + p.eps);
    for (var i = lane; i < p.cols; i += 32u) {
        let gain = weight[i];
        y[row + i] = x[row + i] * scale * gain;
    }
}
