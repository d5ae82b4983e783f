// y = x / sqrt(mean(x * x) + eps) * weight along each row, one workgroup to a row. Any strides will do.

// Strides run over matrices, rows and columns.
struct View { stride: vec3u, offset: u32 }
struct Params { cols: u32, eps: f32, x: View, y: View }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

const LANES = 64u;
var<workgroup> sums: array<f32, LANES>;

fn at(view: View, group: vec3u, column: u32) -> u32 {
    return view.offset + dot(view.stride, vec3u(group.y, group.x, column));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    var sum = 0.0;
    for (var i = lane; i < p.cols; i += LANES) {
        let value = x[at(p.x, group, i)];
        sum += value * value;
    }
    sums[lane] = sum;
    workgroupBarrier();
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        if (lane < step) { sums[lane] += sums[lane + step]; }
        workgroupBarrier();
    }
    let scale = inverseSqrt(sums[0] / f32(p.cols) + p.eps);
    for (var i = lane; i < p.cols; i += LANES) { y[at(p.y, group, i)] = x[at(p.x, group, i)] * scale * weight[i]; }
}
