// y = softmax(x) along each row, one workgroup to a row. Any strides will do.
// Buffers hold f32 or f16; the arithmetic is in f32 for both.
#{ENABLE}
alias Element = #{TYPE};

// Strides run over matrices, rows and columns.
struct View { stride: vec3u, offset: u32 }
struct Params { cols: u32, x: View, y: View }

@group(0) @binding(0) var<storage, read> x: array<Element>;
@group(0) @binding(1) var<storage, read_write> y: array<Element>;
@group(0) @binding(2) var<uniform> p: Params;

fn at(view: View, group: vec3u, column: u32) -> u32 {
    return view.offset + dot(view.stride, vec3u(group.y, group.x, column));
}

fn element(group: vec3u, column: u32) -> f32 { return f32(x[at(p.x, group, column)]); }

// Short rows are read again for each pass, from the cache.

const FEW_LANES = 64u;
var<workgroup> peaks: array<f32, FEW_LANES>;
var<workgroup> sums: array<f32, FEW_LANES>;

@compute @workgroup_size(FEW_LANES)
fn short_rows(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    var peak = element(group, 0u);
    for (var i = lane; i < p.cols; i += FEW_LANES) { peak = max(peak, element(group, i)); }
    peaks[lane] = peak;
    workgroupBarrier();
    for (var step = FEW_LANES / 2u; step > 0u; step /= 2u) {
        if (lane < step) { peaks[lane] = max(peaks[lane], peaks[lane + step]); }
        workgroupBarrier();
    }
    var sum = 0.0;
    for (var i = lane; i < p.cols; i += FEW_LANES) { sum += exp(element(group, i) - peaks[0]); }
    sums[lane] = sum;
    workgroupBarrier();
    for (var step = FEW_LANES / 2u; step > 0u; step /= 2u) {
        if (lane < step) { sums[lane] += sums[lane + step]; }
        workgroupBarrier();
    }
    for (var i = lane; i < p.cols; i += FEW_LANES) {
        y[at(p.y, group, i)] = Element(exp(element(group, i) - peaks[0]) / sums[0]);
    }
}

// Long rows keep their first 4,096 columns in registers, so a row of that length is read only once.

const LANES = 256u;
const GATHERERS = 16u;
// An invocation takes four columns at a time, LANES apart, so that neighbouring invocations touch neighbouring memory.
const FOUR = vec4u(0, 1, 2, 3) * LANES;
const SPAN = 4u * LANES;
var<workgroup> partial: array<f32, LANES>;
var<workgroup> gathered: array<f32, GATHERERS>;

fn inside(first: u32) -> vec4<bool> { return first + FOUR < vec4u(p.cols); }

// Past the end of the row, its last column stands in.
fn clamped(first: u32) -> vec4u { return min(first + FOUR, vec4u(p.cols - 1u)); }

fn load(group: vec3u, first: u32) -> vec4f {
    let i = clamped(first);
    return vec4f(element(group, i.x), element(group, i.y), element(group, i.z), element(group, i.w));
}

fn store(group: vec3u, first: u32, values: vec4f) {
    let i = first + FOUR;
    if (i.x < p.cols) { y[at(p.y, group, i.x)] = Element(values.x); }
    if (i.y < p.cols) { y[at(p.y, group, i.y)] = Element(values.y); }
    if (i.z < p.cols) { y[at(p.y, group, i.z)] = Element(values.z); }
    if (i.w < p.cols) { y[at(p.y, group, i.w)] = Element(values.w); }
}

fn four_partials(first: u32) -> vec4f {
    let i = first + vec4u(0, 1, 2, 3) * GATHERERS;
    return vec4f(partial[i.x], partial[i.y], partial[i.z], partial[i.w]);
}

fn four_gathered(i: u32) -> vec4f { return vec4f(gathered[i], gathered[i + 1u], gathered[i + 2u], gathered[i + 3u]); }

fn fold(v: vec4f, is_sum: bool) -> f32 {
    return select(max(max(v.x, v.y), max(v.z, v.w)), (v.x + v.y) + (v.z + v.w), is_sum);
}

fn fold_16(a: vec4f, b: vec4f, c: vec4f, d: vec4f, is_sum: bool) -> f32 {
    return fold(select(max(max(a, b), max(c, d)), (a + b) + (c + d), is_sum), is_sum);
}

// The sum, or else the greatest, of every invocation's values. It has no loop, since wgpu adds a counter to each.
fn reduce(lane: u32, values: vec4f, is_sum: bool) -> f32 {
    partial[lane] = fold(values, is_sum);
    workgroupBarrier();
    if (lane < GATHERERS) {
        gathered[lane] = fold_16(
            four_partials(lane), four_partials(lane + 64u), four_partials(lane + 128u), four_partials(lane + 192u), is_sum
        );
    }
    workgroupBarrier();
    return fold_16(four_gathered(0u), four_gathered(4u), four_gathered(8u), four_gathered(12u), is_sum);
}

fn powers(first: u32, values: vec4f, peak: f32) -> vec4f { return select(vec4f(), exp(values - peak), inside(first)); }

@compute @workgroup_size(LANES)
fn long_rows(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
    let x0 = load(group, lane);
    let x1 = load(group, lane + SPAN);
    let x2 = load(group, lane + 2u * SPAN);
    let x3 = load(group, lane + 3u * SPAN);
    let rest = lane + 4u * SPAN;

    var peaks = max(max(x0, x1), max(x2, x3));
    for (var i = rest; i < p.cols; i += SPAN) { peaks = max(peaks, load(group, i)); }
    let peak = reduce(lane, peaks, false);

    let e0 = powers(lane, x0, peak);
    let e1 = powers(lane + SPAN, x1, peak);
    let e2 = powers(lane + 2u * SPAN, x2, peak);
    let e3 = powers(lane + 3u * SPAN, x3, peak);
    var sums = (e0 + e1) + (e2 + e3);
    for (var i = rest; i < p.cols; i += SPAN) { sums += powers(i, load(group, i), peak); }
    let scale = 1.0 / reduce(lane, sums, true);

    store(group, lane, e0 * scale);
    store(group, lane + SPAN, e1 * scale);
    store(group, lane + 2u * SPAN, e2 * scale);
    store(group, lane + 3u * SPAN, e3 * scale);
    for (var i = rest; i < p.cols; i += SPAN) { store(group, i, exp(load(group, i) - peak) * scale); }
}
