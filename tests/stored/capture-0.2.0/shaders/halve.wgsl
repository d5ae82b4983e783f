
@group(0) @binding(0) var src: texture_2d<f32>;
@group(0) @binding(1) var dst: texture_storage_2d<rgba8unorm, write>;
@compute @workgroup_size(4, 4) fn halve(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= textureDimensions(dst)) { return; }
    let texel = textureLoad(src, 2 * id.xy + 1, 0);
    textureStore(dst, id.xy, texel);
}