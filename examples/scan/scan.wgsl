// An inclusive prefix sum. `scan_blocks` scans each block of 64 and records its total; `add_totals` joins the blocks.
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@group(0) @binding(1) var<storage, read_write> totals: array<u32>;
@group(0) @binding(2) var<uniform> count: u32;

var<workgroup> sums: array<u32, 64>;

@compute @workgroup_size(64)
fn scan_blocks(@builtin(workgroup_id) block: vec3u, @builtin(local_invocation_index) lane: u32) {
    let i = block.x * 64 + lane;
    var sum = 0u;
    if i < count { sum = data[i]; }
    for (var reach = 1u; reach < 64; reach *= 2) {
        sums[lane] = sum;
        workgroupBarrier(); // every sum is written
        if lane >= reach { sum += sums[lane - reach]; }
        workgroupBarrier(); // every sum is read
    }
    if i < count { data[i] = sum; }
    if lane == 63 { totals[block.x] = sum; }
}

@compute @workgroup_size(64)
fn add_totals(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= 64 && id.x < count { data[id.x] += totals[id.x / 64 - 1]; }
}
