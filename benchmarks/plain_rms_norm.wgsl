@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> cols: u32;

var<workgroup> squares: array<f32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = group.x * cols;
    var own = 0.0;
    for (var i = lane; i < cols; i += 64u) { own += x[row + i] * x[row + i]; }
    squares[lane] = own;
    workgroupBarrier();
    var total = 0.0;
    for (var i = 0u; i < 64u; i++) { total += squares[i]; }
    let scale = inverseSqrt(total / f32(cols) + 1e-5);
    for (var i = lane; i < cols; i += 64u) { y[row + i] = x[row + i] * scale * weight[i]; }
}
