// y = the sum or the maximum of each row, one workgroup to a row.
#{ENABLE}
alias Element = #{TYPE};

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<Element>;
@group(0) @binding(2) var<uniform> cols: u32;

const LANES = 128u;
var<workgroup> parts: array<f32, LANES>;

fn add(a: f32, b: f32) -> f32 { return a + b; }

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    var part = f32(IDENTITY);
    for (var i = lane; i < cols; i += LANES) { part = COMBINE(part, f32(x[group.x * cols + i])); }
    parts[lane] = part;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if (lane < step) { parts[lane] = COMBINE(parts[lane], parts[lane + step]); }
    }
    if (lane == 0u) { y[group.x] = Element(parts[0]); }
}
