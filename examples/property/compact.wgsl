// Appends the positive elements of x to `kept`, in whatever order the invocations get there.
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> kept: array<f32>;
@group(0) @binding(2) var<storage, read_write> count: atomic<u32>;
@group(0) @binding(3) var<uniform> n: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= n { return; }
    if x[id.x] > 0.0 {
        let slot = atomicAdd(&count, 1u);
        kept[slot] = x[id.x];
    }
}
