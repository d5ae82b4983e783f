struct Particle { position: vec4f, velocity: vec4f }
@group(0) @binding(0) var<storage, read> grid: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> particles: array<Particle>;

// Each particle gathers its velocity from the 27 cells around it, and moves.
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) g: vec3u) {
    if g.x >= arrayLength(&particles) { return; }
    let cell = vec3u(clamp(particles[g.x].position.xyz * 15.0 + 15.0, vec3f(0.0), vec3f(29.0)));
    var weights = array(0.25, 0.5, 0.25);
    var velocity = vec4f();
    for (var x = 0u; x < 3u; x++) {
        for (var y = 0u; y < 3u; y++) {
            for (var z = 0u; z < 3u; z++) {
                let near = cell + vec3u(x, y, z);
                velocity += weights[x] * weights[y] * weights[z] * grid[(near.x * 32u + near.y) * 32u + near.z];
            }
        }
    }
    particles[g.x].velocity = velocity;
    particles[g.x].position += 0.01 * velocity;
}
