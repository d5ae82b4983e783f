@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> size: vec2u;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let out = (size + 1u) / 2u;
    if (any(id.xy >= out)) { return; }
    var best = -3.4e38;
    for (var dy = 0u; dy < 2u; dy++) {
        for (var dx = 0u; dx < 2u; dx++) {
            let at = min(2u * id.xy + vec2u(dx, dy), size - 1u);
            best = max(best, x[at.y * size.x + at.x]);
        }
    }
    y[id.y * out.x + id.x] = best;
}
