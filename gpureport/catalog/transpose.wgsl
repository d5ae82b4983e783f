// y = x.T, through a 16x16 tile so that both the loads and the stores run along rows.
#{ENABLE}
alias Element = #{TYPE};

struct Params { rows: u32, cols: u32 }

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<Element>;
@group(0) @binding(2) var<uniform> p: Params;

const TILE = 16u;
// The spare column spreads each column of the tile over the memory banks.
var<workgroup> tile: array<array<Element, TILE + 1u>, TILE>;

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    let load = group.xy * TILE + lane.xy;
    if (load.y < p.rows && load.x < p.cols) { tile[lane.y][lane.x] = x[load.y * p.cols + load.x]; }
    workgroupBarrier();
    let store = group.yx * TILE + lane.xy;
    if (store.y < p.cols && store.x < p.rows) { y[store.y * p.rows + store.x] = tile[lane.x][lane.y]; }
}
