// y = W x. W is signed bytes, four to a word, with an f16 scale for each block of 32, two to a word.
struct Size { rows: u32, cols: u32 }

@group(0) @binding(0) var<storage, read> weights: array<u32>;
@group(0) @binding(1) var<storage, read> scales: array<u32>;
@group(0) @binding(2) var<storage, read> x: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<uniform> size: Size;

fn signed_bytes(word: u32) -> vec4f {
    return vec4f((vec4i(i32(word)) << vec4u(24, 16, 8, 0)) >> vec4u(24));
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= size.rows { return; }
    let words = size.cols / 4;
    var sum = 0.0;
    for (var i = 0u; i < words; i++) {
        let word = id.x * words + i;
        let block = word / 8;
        let scale = unpack2x16float(scales[block / 2])[block % 2];
        sum += scale * dot(signed_bytes(weights[word]), x[i]);
    }
    y[id.x] = sum;
}
