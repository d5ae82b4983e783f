@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> cols: u32;

const WIDTH = 64u;
var<workgroup> keys: array<f32, WIDTH>;

@compute @workgroup_size(WIDTH)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let row = group.x * cols;
    var key = 3.4e38;
    if (lane < cols) { key = x[row + lane]; }
    keys[lane] = key;
    workgroupBarrier();
    for (var size = 2u; size <= WIDTH; size <<= 1u) {
        for (var gap = size >> 1u; gap > 0u; gap >>= 1u) {
            let other = lane ^ gap;
            if (other > lane) {
                let ascending = (lane & size) == 0u;
                let a = keys[lane];
                let b = keys[other];
                if ((a > b) == ascending) {
                    keys[lane] = b;
                    keys[other] = a;
                }
            }
            workgroupBarrier();
        }
    }
    if (lane < cols) { y[row + lane] = keys[lane]; }
}
