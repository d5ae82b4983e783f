// Rotary embedding: in each head, elements i and i + dim / 2 turn by position * base^(-2i / dim).
#{ENABLE}
alias Element = #{TYPE};

struct Params { heads: u32, dim: u32, first: u32, base: f32 }

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<Element>;
@group(0) @binding(2) var<uniform> p: Params;

const TURN = 6.283185307179586;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let pairs = p.dim / 2u;
    if (id.x >= p.heads * pairs) { return; }
    let pair = id.x % pairs;
    let angle = f32(p.first + id.y) * pow(p.base, -f32(pair) / f32(pairs));
    // WGSL promises nothing for sin and cos beyond pi.
    let reduced = angle - TURN * round(angle / TURN);
    let i = (id.y * p.heads + id.x / pairs) * p.dim + pair;
    let a = f32(x[i]);
    let b = f32(x[i + pairs]);
    y[i] = Element(a * cos(reduced) - b * sin(reduced));
    y[i + pairs] = Element(b * cos(reduced) + a * sin(reduced));
}
