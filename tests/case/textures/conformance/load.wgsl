// Copies what textureLoad gives to a buffer.
@group(0) @binding(0) var src: texture_2d<#{SCALAR}>;
@group(0) @binding(1) var<storage, read_write> y: array<#{SCALAR}>;

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let texel = textureLoad(src, id.xy, 0);
    for (var c = 0u; c < #{CHANNELS}; c++) { y[(id.y * textureDimensions(src).x + id.x) * #{CHANNELS} + c] = texel[c]; }
}
