// Adds to counts[k] how often k is among the keys. Each workgroup counts the first 256 bins in its own memory.

struct Params { n: u32, bins: u32 }

@group(0) @binding(0) var<storage, read> keys: array<u32>;
@group(0) @binding(1) var<storage, read_write> counts: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> p: Params;

const LANES = 256u;
var<workgroup> own: array<atomic<u32>, LANES>;

@compute @workgroup_size(LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    // wgpu-native does not zero workgroup memory.
    atomicStore(&own[lane], 0u);
    workgroupBarrier();
    if (id.x < p.n) {
        let key = keys[id.x];
        if (key < LANES) { atomicAdd(&own[key], 1u); } else { atomicAdd(&counts[key], 1u); }
    }
    workgroupBarrier();
    if (lane < p.bins) { atomicAdd(&counts[lane], atomicLoad(&own[lane])); }
}
