@group(0) @binding(0) var<storage, read> x: array<i32>;
@group(0) @binding(1) var<storage, read_write> best: array<u32>;
@group(0) @binding(2) var<uniform> cols: u32;

struct Pick { value: i32, index: u32 }
var<workgroup> picks: array<Pick, 128>;

fn better(a: Pick, b: Pick) -> Pick {
    if (b.value > a.value || (b.value == a.value && b.index < a.index)) { return b; }
    return a;
}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    var mine = Pick(-2147483647, 0xffffffffu);
    for (var i = lane; i < cols; i += 128u) {
        mine = better(mine, Pick(x[group.x * cols + i], i));
    }
    picks[lane] = mine;
    workgroupBarrier();
    for (var half = 64u; half > 0u; half /= 2u) {
        if (lane < half) { picks[lane] = better(picks[lane], picks[lane + half]); }
        workgroupBarrier();
    }
    if (lane == 0u) { best[group.x] = picks[0].index; }
}
