@group(0) @binding(0) var<storage, read> rgba: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;

fn linear(c: vec3f) -> vec3f {
    let curved = pow((c + 0.055) / 1.055, vec3f(2.4));
    return select(curved, c / 12.92, c <= vec3f(0.04045));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= n) { return; }
    let texel = rgba[id.x];
    let light = dot(linear(texel.rgb), vec3f(0.2126, 0.7152, 0.0722));
    y[id.x] = light * texel.a;
}
