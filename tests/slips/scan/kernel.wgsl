@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<storage, read_write> totals: array<u32>;
@group(0) @binding(3) var<uniform> n: u32;
var<workgroup> part: array<u32, 32>;

@compute @workgroup_size(32)
fn blocks(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    var sum = 0u;
    if (id.x < n) { sum = x[id.x]; }
    for (var gap = 1u; gap < 32u; gap *= 2u) {
        part[lane] = sum;
        workgroupBarrier();
        if (lane >= gap) { sum += part[lane - gap]; }
        workgroupBarrier();
    }
    if (id.x < n) { y[id.x] = sum; }
    if (lane == 31u) { totals[id.x / 32u] = sum; }
}

@compute @workgroup_size(32)
fn carry(@builtin(global_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u) {
    var before = 0u;
    for (var i = 0u; i < group.x; i++) { before += totals[i]; }
    if (id.x < n) { y[id.x] += before; }
}
