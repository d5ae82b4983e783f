@group(0) @binding(0) var<storage, read> words: array<u32>;
@group(0) @binding(1) var<storage, read> scales: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= 8u * n) { return; }
    let word = words[id.x / 8u];
    let nibble = (word >> (4u * (id.x % 8u))) & 15u;
    let centred = f32(i32(nibble) - 8);
    let scale = scales[id.x / 32u];
    y[id.x] = centred * scale;
}
