@group(0) @binding(0) var<storage, read> heat: array<f32>;
@group(0) @binding(1) var<storage, read_write> next: array<f32>;

@compute @workgroup_size(64)
fn diffuse(@builtin(global_invocation_id) id: vec3u) {
    let i = id.x;
    let n = arrayLength(&heat);
    next[i] = 0.5 * heat[i] + 0.25 * (heat[(i + n - 1) % n] + heat[(i + 1) % n]);
}
