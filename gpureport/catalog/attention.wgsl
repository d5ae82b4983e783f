// Causal attention with an online softmax. A workgroup makes 64 columns of one query's output, 64 keys at a time.
#{ENABLE}
alias Element = #{TYPE};

struct Params { tokens: u32, dim: u32 }

@group(0) @binding(0) var<storage, read> q: array<Element>;
@group(0) @binding(1) var<storage, read> k: array<Element>;
@group(0) @binding(2) var<storage, read> v: array<Element>;
@group(0) @binding(3) var<storage, read_write> y: array<Element>;
@group(0) @binding(4) var<uniform> p: Params;

const LANES = 64u;
var<workgroup> scores: array<f32, LANES>;

fn at(head: u32, token: u32) -> u32 { return (head * p.tokens + token) * p.dim; }

fn score(head: u32, query: u32, key: u32) -> f32 {
    var sum = 0.0;
    for (var i = 0u; i < p.dim; i++) { sum += f32(q[at(head, query) + i]) * f32(k[at(head, key) + i]); }
    return sum / sqrt(f32(p.dim));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let column = group.x * LANES + lane;
    let query = group.y;
    let head = group.z;
    var peak = -1e38;
    var total = 0.0;
    var sum = 0.0;
    for (var start = 0u; start <= query; start += LANES) {
        let keys = min(LANES, query + 1u - start);
        if (lane < keys) { scores[lane] = score(head, query, start + lane); }
        workgroupBarrier();
        let old_peak = peak;
        for (var i = 0u; i < keys; i++) { peak = max(peak, scores[i]); }
        total *= exp(old_peak - peak);
        sum *= exp(old_peak - peak);
        for (var i = 0u; i < keys; i++) {
            let weight = exp(scores[i] - peak);
            total += weight;
            if (column < p.dim) { sum += weight * f32(v[at(head, start + i) + column]); }
        }
        workgroupBarrier();
    }
    if (column < p.dim) { y[at(head, query) + column] = Element(sum / total); }
}
