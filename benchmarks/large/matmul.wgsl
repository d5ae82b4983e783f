@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
@group(0) @binding(3) var<uniform> n: u32;
var<workgroup> tile_a: array<f32, 256>;
var<workgroup> tile_b: array<f32, 256>;

@compute @workgroup_size(16, 16)
fn main(@builtin(global_invocation_id) g: vec3u, @builtin(local_invocation_id) l: vec3u) {
    var sum = 0.0;
    for (var t = 0u; t < n; t += 16u) {
        tile_a[l.y * 16u + l.x] = a[g.y * n + t + l.x];
        tile_b[l.y * 16u + l.x] = b[(t + l.y) * n + g.x];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) { sum += tile_a[l.y * 16u + k] * tile_b[k * 16u + l.x]; }
        workgroupBarrier();
    }
    c[g.y * n + g.x] = sum;
}
