@group(0) @binding(0) var image: texture_2d<f32>;
@group(0) @binding(1) var blurred: texture_storage_2d<rgba8unorm, write>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) g: vec3u) {
    let size = vec2i(textureDimensions(image));
    let at = vec2i(g.xy);
    if any(at >= size) { return; }
    var sum = vec4f();
    for (var dy = -1; dy <= 1; dy++) {
        for (var dx = -1; dx <= 1; dx++) {
            sum += textureLoad(image, clamp(at + vec2i(dx, dy), vec2i(0), size - 1), 0);
        }
    }
    textureStore(blurred, at, sum / 9.0);
}
