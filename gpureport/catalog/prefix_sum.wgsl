// y = the inclusive prefix sum of x, in three passes: the blocks' totals, their prefix sum, then each block's own.
#{ENABLE}
alias Element = #{TYPE};

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> totals: array<SUM>;
@group(0) @binding(2) var<storage, read_write> y: array<Element>;
@group(0) @binding(3) var<uniform> n: u32;

const LANES = 64u;
var<workgroup> sums: array<SUM, LANES>;

// Hillis and Steele's scan. It leaves each invocation's result in `sums` too.
fn scan(value: SUM, lane: u32) -> SUM {
    var sum = value;
    sums[lane] = sum;
    for (var step = 1u; step < LANES; step *= 2u) {
        workgroupBarrier();
        if (lane >= step) { sum += sums[lane - step]; }
        workgroupBarrier();
        sums[lane] = sum;
    }
    return sum;
}

fn element(i: u32) -> SUM {
    if (i >= n) { return SUM(); }
    return SUM(x[i]);
}

@compute @workgroup_size(LANES)
fn total_blocks(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let sum = scan(element(group.x * LANES + lane), lane);
    if (lane == LANES - 1u) { totals[group.x] = sum; }
}

@compute @workgroup_size(LANES)
fn scan_totals(@builtin(local_invocation_index) lane: u32) {
    let blocks = (n + LANES - 1u) / LANES;
    var carry = SUM();
    for (var start = 0u; start < blocks; start += LANES) {
        var total = SUM();
        if (start + lane < blocks) { total = totals[start + lane]; }
        let sum = carry + scan(total, lane);
        if (start + lane < blocks) { totals[start + lane] = sum; }
        carry += workgroupUniformLoad(&sums[LANES - 1u]);
    }
}

@compute @workgroup_size(LANES)
fn scan_blocks(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = group.x * LANES + lane;
    var sum = scan(element(i), lane);
    if (group.x > 0u) { sum += totals[group.x - 1u]; }
    if (i < n) { y[i] = Element(sum); }
}
