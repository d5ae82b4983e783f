@group(0) @binding(0) var<storage, read_write> y: array<f32>;
@group(0) @binding(1) var<uniform> factor: u32;
var<workgroup> row: array<f32, 8>;
@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) at: u32) {
  row[at] = y[id.x];
  workgroupBarrier();
  y[id.x] = row[7u - at] * f32(factor);
}