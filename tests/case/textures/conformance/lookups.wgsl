// One lookup for each point of a buffer. CALL is an expression of the point p, which gives a vec4f.
@group(0) @binding(0) var t: #{TEXTURE};
@group(0) @binding(1) var s: #{SAMPLER};
@group(0) @binding(2) var<storage, read> points: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> y: array<vec4f>;

fn looked_up(t: #{TEXTURE}, s: #{SAMPLER}, p: vec4f) -> vec4f { return vec4f(#{CALL}); }

@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = looked_up(t, s, points[id.x]); }
