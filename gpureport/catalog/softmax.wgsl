// y = softmax(x) along each row, one workgroup to a row. Any strides will do.

// Strides run over matrices, rows and columns.
struct View { stride: vec3u, offset: u32 }
struct Params { cols: u32, x: View, y: View }

@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

const LANES = 64u;
var<workgroup> peaks: array<f32, LANES>;
var<workgroup> sums: array<f32, LANES>;

fn at(view: View, group: vec3u, column: u32) -> u32 {
    return view.offset + dot(view.stride, vec3u(group.y, group.x, column));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    var peak = -3.4e38;
    for (var i = lane; i < p.cols; i += LANES) { peak = max(peak, x[at(p.x, group, i)]); }
    peaks[lane] = peak;
    workgroupBarrier();
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        if (lane < step) { peaks[lane] = max(peaks[lane], peaks[lane + step]); }
        workgroupBarrier();
    }
    var sum = 0.0;
    for (var i = lane; i < p.cols; i += LANES) { sum += exp(x[at(p.x, group, i)] - peaks[0]); }
    sums[lane] = sum;
    workgroupBarrier();
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        if (lane < step) { sums[lane] += sums[lane + step]; }
        workgroupBarrier();
    }
    for (var i = lane; i < p.cols; i += LANES) { y[at(p.y, group, i)] = exp(x[at(p.x, group, i)] - peaks[0]) / sums[0]; }
}
