// y = FUNCTION(x), or FUNCTION(x, w), in the type itself. Operands come from buffers, so nothing is folded away.
#{ENABLE}
alias Element = #{TYPE};

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read> w: array<Element>;
@group(0) @binding(2) var<storage, read_write> y: array<Element>;
@group(0) @binding(3) var<uniform> n: u32;

fn divide(a: Element, b: Element) -> Element { return a / b; }

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if (id.x >= n) { return; }
    let second = w[id.x];
#if BINARY
    y[id.x] = FUNCTION(x[id.x], second);
#else
    y[id.x] = FUNCTION(x[id.x]);
#endif
}
