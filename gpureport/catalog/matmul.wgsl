// c = a @ b for each matrix of a batch, through tiles in workgroup memory. Any strides will do.
// Buffers hold f32 or f16; the arithmetic is in f32 for both.
#{ENABLE}
alias Element = #{TYPE};

// Strides run over matrices, rows and columns.
struct View { stride: vec3u, offset: u32 }
struct Params { m: u32, k: u32, n: u32, a: View, b: View, c: View }

@group(0) @binding(0) var<storage, read> a: array<Element>;
@group(0) @binding(1) var<storage, read> b: array<Element>;
@group(0) @binding(2) var<storage, read_write> c: array<Element>;
@group(0) @binding(3) var<uniform> p: Params;

// Small or thin matrices: a workgroup computes 16x16 elements, and an invocation one.

const TILE = 16u;
var<workgroup> a_tile: array<array<f32, TILE>, TILE>;
var<workgroup> b_tile: array<array<f32, TILE>, TILE>;

fn at(view: View, matrix: u32, row: u32, column: u32) -> u32 {
    return view.offset + dot(view.stride, vec3u(matrix, row, column));
}

@compute @workgroup_size(TILE, TILE)
fn small(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    var sum = 0.0;
    for (var start = 0u; start < p.k; start += TILE) {
        var from_a = 0.0;
        var from_b = 0.0;
        if (id.y < p.m && start + lane.x < p.k) { from_a = f32(a[at(p.a, id.z, id.y, start + lane.x)]); }
        if (start + lane.y < p.k && id.x < p.n) { from_b = f32(b[at(p.b, id.z, start + lane.y, id.x)]); }
        a_tile[lane.y][lane.x] = from_a;
        b_tile[lane.y][lane.x] = from_b;
        workgroupBarrier();
        for (var i = 0u; i < TILE; i++) { sum += a_tile[lane.y][i] * b_tile[i][lane.x]; }
        workgroupBarrier();
    }
    if (id.y < p.m && id.x < p.n) { c[at(p.c, id.z, id.y, id.x)] = Element(sum); }
}

// Large matrices: a workgroup computes 32x32 elements, and an invocation 4x4.

const SIDE = 8u;
const FOUR = vec4u(0, 1, 2, 3);
// For each term: four rows of a, or four columns of b, to a vector.
var<workgroup> a_quads: array<array<vec4f, SIDE>, SIDE>;
var<workgroup> b_quads: array<array<vec4f, SIDE>, SIDE>;

fn at_four(view: View, matrix: u32, rows: vec4u, columns: vec4u) -> vec4u {
    return view.offset + matrix * view.stride.x + rows * view.stride.y + columns * view.stride.z;
}

@compute @workgroup_size(SIDE, SIDE)
fn large(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    let rows = 4u * id.y + FOUR;
    let columns = 4u * id.x + FOUR;
    var sums = mat4x4f(); // sums[i] is a row of c
    for (var start = 0u; start < p.k; start += SIDE) {
        // Past the last row or column, that one stands in: those sums are never stored.
        var from_a = vec4f();
        var from_b = vec4f();
        if (start + lane.x < p.k) {
            let i = at_four(p.a, id.z, min(rows, vec4u(p.m - 1u)), vec4u(start + lane.x));
            from_a = vec4f(vec4(a[i.x], a[i.y], a[i.z], a[i.w]));
        }
        if (start + lane.y < p.k) {
            let i = at_four(p.b, id.z, vec4u(start + lane.y), min(columns, vec4u(p.n - 1u)));
            from_b = vec4f(vec4(b[i.x], b[i.y], b[i.z], b[i.w]));
        }
        a_quads[lane.x][lane.y] = from_a;
        b_quads[lane.y][lane.x] = from_b;
        workgroupBarrier();
        for (var term = 0u; term < SIDE; term++) {
            let left = a_quads[term][lane.y];
            let right = b_quads[term][lane.x];
            sums += mat4x4(left.x * right, left.y * right, left.z * right, left.w * right);
        }
        workgroupBarrier();
    }
    for (var row = 0u; row < 4u && rows[row] < p.m; row++) {
        let i = at_four(p.c, id.z, vec4u(rows[row]), columns);
        for (var column = 0u; column < 4u && columns[column] < p.n; column++) {
            c[i[column]] = Element(sums[row][column]);
        }
    }
}
