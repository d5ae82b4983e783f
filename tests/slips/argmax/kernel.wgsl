@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> size: vec2u;

@compute @workgroup_size(16)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= size.x) { return; }
    var best = x[id.x * size.y];
    var at = 0u;
    for (var i = 1u; i < size.y; i++) {
        let v = x[id.x * size.y + i];
        if (v > best) {
            best = v;
            at = i;
        }
    }
    y[id.x] = at;
}
