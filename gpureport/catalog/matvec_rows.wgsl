// The part that the matrix-vector kernels share: 32 invocations to a row, and four rows to a workgroup.
// Each kernel supplies `words()`, the length of a row in its buffer, and `product(row, word)`.

struct Params { rows: u32, cols: u32 }

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> x: array<Element>;
@group(0) @binding(2) var<storage, read_write> y: array<Element>;

const LANES = 32u;
const ROWS = 4u;
var<workgroup> sums: array<array<f32, LANES>, ROWS>;

@compute @workgroup_size(LANES, ROWS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) lane: vec3u) {
    let row = group.x * ROWS + lane.y;
    var sum = 0.0;
    if (row < p.rows) {
        for (var word = lane.x; word < words(); word += LANES) { sum += product(row, word); }
    }
    sums[lane.y][lane.x] = sum;
    for (var step = LANES / 2u; step > 0u; step /= 2u) {
        workgroupBarrier();
        if (lane.x < step) { sums[lane.y][lane.x] += sums[lane.y][lane.x + step]; }
    }
    if (lane.x == 0u && row < p.rows) { y[row] = Element(sums[lane.y][0]); }
}
