// c = a @ b, for k a multiple of 16 and n a multiple of 4.
//
// A workgroup computes a TILE x TILE square, 16 terms at a time, from tiles in workgroup memory. An invocation keeps
// ROWS x COLUMNS sums in registers, and fetches its part of the next tiles while it works on the present ones.
// The template unrolls every inner loop: wgpu clamps each index that is not constant and counts each loop's turns.
{% set across = TILE // COLUMNS %}
{% set down = TILE // ROWS %}
{% set size = across * down %}
{% set fetches = range(4 * TILE // size) %}
{% set rows = range(ROWS) %}
{% set quads = range(COLUMNS // 4) %}

{% if T == "f16" %}
enable f16;
// NVIDIA's driver 580 does two f16 products in one instruction only if both operands were loaded as vectors.
alias Cell = vec2h;
fn spread(cell: Cell) -> Quad { return cell.xyxy; }
{% else %}
alias Cell = f32;
fn spread(cell: Cell) -> Quad { return Quad(cell); }
{% endif %}

alias Quad = vec4<{{ T }}>;
struct Sizes { m: u32, k: u32, n: u32 }

@group(0) @binding(0) var<storage, read> a: array<Quad>;
@group(0) @binding(1) var<storage, read> b: array<Quad>;
@group(0) @binding(2) var<storage, read_write> c: array<Quad>;
@group(0) @binding(3) var<uniform> sizes: Sizes;

const TILE = {{ TILE }}u;
const ACROSS = {{ across }}u;
const DOWN = {{ down }}u;

// Both tiles are indexed by term first. They nest so that only one index of a read varies, and is clamped only once.
// A group of four in a's is an array: four invocations fill it, and writes to one vector's components would race.
var<workgroup> a_tile: array<array<array<array<Cell, 4>, DOWN>, {{ ROWS // 4 }}>, 16>;
var<workgroup> b_tile: array<array<array<Quad, ACROSS>, {{ COLUMNS // 4 }}>, 16>;

@compute @workgroup_size({{ size }})
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    let lane = index % {{ size }}u; // tells the compiler its range
    // 32 neighbouring invocations cover 8 x 4 blocks, so their reads of a tile fall in different banks or coincide.
    let x = lane % 8u + lane / 32u % (ACROSS / 8u) * 8u;
    let y = lane % 32u / 8u + lane / (4u * ACROSS) * 4u;
    let k_quads = sizes.k / 4u;
    let n_quads = sizes.n / 4u;

    // Past an edge, the last row or column stands in; those sums are never stored.
    let b_quad = lane % (TILE / 4u);
    {% for f in fetches %}
    let a_row{{ f }} = (lane + {{ f * size }}u) / 4u;
    let a_start{{ f }} = min(group.y * TILE + a_row{{ f }}, sizes.m - 1u) * k_quads + lane % 4u;
    var a_next{{ f }} = a[a_start{{ f }}];
    let b_row{{ f }} = (lane + {{ f * size }}u) / (TILE / 4u);
    let b_start{{ f }} = b_row{{ f }} * n_quads + min(group.x * (TILE / 4u) + b_quad, n_quads - 1u);
    var b_next{{ f }} = b[b_start{{ f }}];
    {% endfor %}
    {% for i in rows %}{% for j in quads %}
    var sum{{ i }}_{{ j }} = Quad();
    {% endfor %}{% endfor %}

    for (var k = 0u; k < sizes.k; k += 16u) {
        {% for f in fetches %}
        {% for term in range(4) %}
        a_tile[lane % 4u * 4u + {{ term }}u][a_row{{ f }} / (4u * DOWN)][a_row{{ f }} / 4u % DOWN][a_row{{ f }} % 4u] =
            Cell(a_next{{ f }}[{{ term }}]);
        {% endfor %}
        b_tile[b_row{{ f }}][b_quad / ACROSS][b_quad % ACROSS] = b_next{{ f }};
        {% endfor %}
        workgroupBarrier();

        let next = min(k + 16u, sizes.k - 16u);
        {% for f in fetches %}
        a_next{{ f }} = a[a_start{{ f }} + next / 4u];
        b_next{{ f }} = b[b_start{{ f }} + next * n_quads];
        {% endfor %}
        {% for term in range(16) %}
        {
            {% for i in rows %}
            let a{{ i }} = spread(a_tile[{{ term }}][{{ i // 4 }}][y][{{ i % 4 }}]);
            {% endfor %}
            {% for j in quads %}
            let b{{ j }} = b_tile[{{ term }}][{{ j }}][x];
            {% endfor %}
            {% for i in rows %}{% for j in quads %}
            sum{{ i }}_{{ j }} = fma(a{{ i }}, b{{ j }}, sum{{ i }}_{{ j }});
            {% endfor %}{% endfor %}
        }
        {% endfor %}
        workgroupBarrier();
    }

    {% for i in rows %}{% for j in quads %}
    store(
        group.y * TILE + {{ i // 4 * 4 * down + i % 4 }}u + 4u * y,
        group.x * (TILE / 4u) + {{ j * across }}u + x,
        sum{{ i }}_{{ j }},
    );
    {% endfor %}{% endfor %}
}

fn store(row: u32, quad: u32, value: Quad) {
    if (row < sizes.m && quad < sizes.n / 4u) {
        c[row * (sizes.n / 4u) + quad] = value;
    }
}
