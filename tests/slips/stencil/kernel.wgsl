@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> n: i32;
const TAPS = array(0.25, 0.5, 0.125);

fn wrapped(i: i32) -> i32 {
    return (i % n + n) % n;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = i32(id.x);
    if (i >= n) { return; }
    var sum = 0.0;
    for (var k = -1; k <= 1; k++) {
        let at = wrapped(i + k);
        sum += TAPS[k + 1] * x[abs(at)];
    }
    y[i] = sum;
}
