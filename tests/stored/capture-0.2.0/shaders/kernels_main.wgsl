
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
var<workgroup> tile: array<f32, 8>;
@compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) i: u32) {
    tile[i] = x[min(id.x, arrayLength(&x) - 1)];
    workgroupBarrier();
    if id.x < arrayLength(&y) { y[id.x] = tile[7 - i]; }
}
// 