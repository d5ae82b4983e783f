// y = the column of each row's greatest element, one workgroup to a row.
#{ENABLE}
alias Element = #{TYPE};

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> cols: u32;

struct Candidate { value: f32, column: u32 }

const LANES = 64u;
var<workgroup> leaders: array<Candidate, LANES>;

fn better(a: Candidate, b: Candidate) -> Candidate {
    let b_wins = b.value > a.value || (b.value == a.value && b.column < a.column);
    return Candidate(select(a.value, b.value, b_wins), select(a.column, b.column, b_wins));
}

@compute @workgroup_size(LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let start = group.x * cols;
    var best = Candidate(f32(x[start]), 0u);
    for (var i = lane; i < cols; i += LANES) { best = better(best, Candidate(f32(x[start + i]), i)); }
    leaders[lane] = best;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if (lane < step) { leaders[lane] = better(leaders[lane], leaders[lane + step]); }
    }
    if (lane == 0u) { y[group.x] = leaders[0].column; }
}
