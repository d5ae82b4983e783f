// Reduces each row of x. One source serves every operation, element type and workgroup size.
#ifdef HALF
enable f16;
alias Element = f16;
#else
alias Element = f32;
#endif
#include "combine.wgsl"

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> cols: u32;

var<workgroup> partial: array<f32, #{THREADS}>;

@compute @workgroup_size(#{THREADS})
fn main(@builtin(workgroup_id) row: vec3u, @builtin(local_invocation_index) lane: u32) {
    var own = IDENTITY;
    for (var col = lane; col < cols; col += #{THREADS}) {
        own = COMBINE(own, f32(x[row.x * cols + col]));
    }
    partial[lane] = own;
    {% for width in [64, 32, 16, 8, 4, 2, 1] if width < THREADS %}
    workgroupBarrier();
    if lane < {{ width }} { partial[lane] = COMBINE(partial[lane], partial[lane + {{ width }}]); }
    {% endfor %}
    if lane == 0 { y[row.x] = partial[0]; }
}
