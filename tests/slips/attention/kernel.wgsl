struct Params { n: u32, d: u32 }
@group(0) @binding(0) var<storage, read> q: array<f32>;
@group(0) @binding(1) var<storage, read> k: array<f32>;
@group(0) @binding(2) var<storage, read> v: array<f32>;
@group(0) @binding(3) var<storage, read_write> y: array<f32>;
@group(0) @binding(4) var<uniform> p: Params;

fn score(i: u32, j: u32) -> f32 {
    var sum = 0.0;
    for (var c = 0u; c < p.d; c++) { sum += q[i * p.d + c] * k[j * p.d + c]; }
    return sum * inverseSqrt(f32(p.d));
}

@compute @workgroup_size(8, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= p.n || id.y >= p.d) { return; }
    var peak = -3.0e38;
    var total = 0.0;
    var mixed = 0.0;
    for (var j = 0u; j <= id.x; j++) {
        let s = score(id.x, j);
        let higher = max(peak, s);
        let fade = exp(peak - higher);
        let weight = exp(s - higher);
        total = total * fade + weight;
        mixed = mixed * fade + weight * v[j * p.d + id.y];
        peak = higher;
    }
    y[id.x * p.d + id.y] = mixed / total;
}
