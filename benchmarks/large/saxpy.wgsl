@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) g: vec3u) {
    if g.x < arrayLength(&y) { y[g.x] = 2.5 * x[g.x] + y[g.x]; }
}
