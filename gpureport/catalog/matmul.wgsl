// c = a @ b for each matrix of a batch, through 16x16 tiles in workgroup memory. Any strides will do.

// Strides run over matrices, rows and columns.
struct View { stride: vec3u, offset: u32 }
struct Params { m: u32, k: u32, n: u32, a: View, b: View, c: View }

@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

const TILE = 16u;
var<workgroup> a_tile: array<array<f32, TILE>, TILE>;
var<workgroup> b_tile: array<array<f32, TILE>, TILE>;

fn at(view: View, matrix: u32, row: u32, column: u32) -> u32 {
    return view.offset + dot(view.stride, vec3u(matrix, row, column));
}

@compute @workgroup_size(TILE, TILE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    var sum = 0.0;
    for (var start = 0u; start < p.k; start += TILE) {
        var from_a = 0.0;
        var from_b = 0.0;
        if (id.y < p.m && start + lane.x < p.k) { from_a = a[at(p.a, id.z, id.y, start + lane.x)]; }
        if (start + lane.y < p.k && id.x < p.n) { from_b = b[at(p.b, id.z, start + lane.y, id.x)]; }
        a_tile[lane.y][lane.x] = from_a;
        b_tile[lane.y][lane.x] = from_b;
        workgroupBarrier();
        for (var i = 0u; i < TILE; i++) { sum += a_tile[lane.y][i] * b_tile[i][lane.x]; }
        workgroupBarrier();
    }
    if (id.y < p.m && id.x < p.n) { c[at(p.c, id.z, id.y, id.x)] = sum; }
}
