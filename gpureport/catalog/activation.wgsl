// y = ACTIVATION(x), element by element.
#{ENABLE}
alias Element = #{TYPE};

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<Element>;
@group(0) @binding(2) var<uniform> n: u32;

fn gelu(v: f32) -> f32 {
    // WGSL lets tanh overflow on the way to 1.
    return 0.5 * v * (1.0 + tanh(clamp(0.7978845608 * (v + 0.044715 * v * v * v), -10.0, 10.0)));
}

fn silu(v: f32) -> f32 {
    // exp(-v) would overflow far below zero.
    let small = exp(-abs(v));
    return v * select(1.0, small, v < 0.0) / (1.0 + small);
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= n) { return; }
    y[id.x] = Element(ACTIVATION(f32(x[id.x])));
}
