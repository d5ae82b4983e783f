@group(0) @binding(0) var<storage, read> starts: array<u32>;
@group(0) @binding(1) var<storage, read> columns: array<u32>;
@group(0) @binding(2) var<storage, read> values: array<f32>;
@group(0) @binding(3) var<storage, read> x: array<f32>;
@group(0) @binding(4) var<storage, read_write> y: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var sum = 0.0;
    for (var row = id.x; row < arrayLength(&y); row += 64u) {
        let first = starts[row];
        let end = starts[row + 1u];
        sum = 0.0;
        for (var i = first; i < end; i++) {
            sum = fma(values[i], x[columns[i]], sum);
        }
        y[row] = sum;
    }
}
