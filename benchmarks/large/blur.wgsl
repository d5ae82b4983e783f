@group(0) @binding(0) var<storage, read> image: array<f32>;
@group(0) @binding(1) var<storage, read_write> blurred: array<f32>;
@group(0) @binding(2) var<uniform> size: vec2i;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) g: vec3u) {
    let at = vec2i(g.xy);
    if any(at >= size) { return; }
    var sum = 0.0;
    for (var dy = -1; dy <= 1; dy++) {
        for (var dx = -1; dx <= 1; dx++) {
            let near = clamp(at + vec2i(dx, dy), vec2i(0), size - 1);
            sum += image[near.y * size.x + near.x];
        }
    }
    blurred[at.y * size.x + at.x] = sum / 9.0;
}
