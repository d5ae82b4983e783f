// Stores a buffer's values, some of which the format cannot hold.
@group(0) @binding(0) var<storage, read> x: array<vec4<#{SCALAR}>>;
@group(0) @binding(1) var dst: texture_storage_2d<#{FORMAT}, write>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) {
    textureStore(dst, id.xy, x[id.y * textureDimensions(dst).x + id.x]);
}
