// out = a + b on tensors of up to four axes, each with its own strides. b is repeated along the axes that it divides.
struct View { size: vec4u, stride: vec4u }
struct Params { a: View, b: View, out: View, offsets: vec3u }

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let size = p.out.size;
    if id.x >= size.x * size.y * size.z * size.w { return; }
    let index = id.x / vec4u(1, size.x, size.x * size.y, size.x * size.y * size.z) % size;
    let left = a[p.offsets.x + dot(index, p.a.stride)];
    let right = b[p.offsets.y + dot(index % p.b.size, p.b.stride)];
    out[p.offsets.z + dot(index, p.out.stride)] = left + right;
}
