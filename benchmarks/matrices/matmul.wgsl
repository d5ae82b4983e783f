// One subgroup for each tile of y = a @ b.T, with both of Chromium's forms of load.
enable f16;
enable chromium_experimental_subgroup_matrix;

@group(0) @binding(0) var<storage, read> a: array<WORD>;
@group(0) @binding(1) var<storage, read> b: array<WORD>;
@group(0) @binding(2) var<storage, read_write> y: array<TOTAL>;
@group(0) @binding(3) var<uniform> k: u32;

@compute @workgroup_size(32)
fn main(@builtin(workgroup_id) tile: vec3u, @builtin(num_workgroups) tiles: vec3u) {
    var sum: subgroup_matrix_result<TOTAL, WIDTH, 16>;
    for (var i = 0u; i < k; i += DEPTH) {
        let first = (tile.y * 16 * k + i) / PER_WORD;
        let left = subgroupMatrixLoad<subgroup_matrix_left<PART, DEPTH, 16>, row_major>(&a, first, k / PER_WORD);
        let right = subgroupMatrixLoad<subgroup_matrix_right<PART, WIDTH, DEPTH>>(&b, tile.x * WIDTH * k + i, true, k);
        sum = subgroupMatrixMultiplyAccumulate(left, right, sum);
    }
    subgroupMatrixStore<row_major>(&y, (tile.y * 16 * tiles.x + tile.x) * WIDTH, sum, tiles.x * WIDTH);
}
