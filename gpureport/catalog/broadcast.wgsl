// y = a OPERATOR b, one workgroup to a row. A stride of zero repeats b along that axis.
#{ENABLE}
alias Element = #{TYPE};

struct Params { rows: u32, cols: u32, b_stride: vec2u }

@group(0) @binding(0) var<storage, read> a: array<Element>;
@group(0) @binding(1) var<storage, read> b: array<Element>;
@group(0) @binding(2) var<storage, read_write> y: array<Element>;
@group(0) @binding(3) var<uniform> p: Params;

const LANES = 64u;

@compute @workgroup_size(LANES)
fn main(
    @builtin(workgroup_id) group: vec3u,
    @builtin(num_workgroups) groups: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    // One axis of a dispatch holds at most 65,535 workgroups, so the rows are folded over two.
    let row = group.y * groups.x + group.x;
    if (row >= p.rows) { return; }
    for (var column = lane; column < p.cols; column += LANES) {
        let i = row * p.cols + column;
        y[i] = a[i] OPERATOR b[dot(p.b_stride, vec2u(row, column))];
    }
}
