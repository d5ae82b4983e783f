@group(0) @binding(0) var<storage, read_write> x: array<f32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) i: u32) {
    x[i] *= 2.0;
}
