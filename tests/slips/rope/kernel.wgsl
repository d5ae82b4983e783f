struct Params { rows: u32, half: u32, base: f32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= p.rows * p.half) { return; }
    let row = id.x / p.half;
    let pair = id.x % p.half;
    let angle = f32(row) * pow(p.base, -f32(pair) / f32(p.half));
    let c = cos(angle);
    let s = sin(angle);
    let at = row * 2u * p.half + pair;
    let a = x[at];
    let b = x[at + p.half];
    let turned = vec2f(a * c - b * s, a * s + b * c);
    y[at] = turned.x;
    y[at + p.half] = turned.y;
}
