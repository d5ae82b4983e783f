import pytest

from gpureport.engines.webgpu.workarounds.refusals import avoid_refusals
from gpureport.errors import ShaderError
from gpureport.wgsl.analysis.influence import Influence, Where
from gpureport.wgsl.fingerprint import kernel_text
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import render
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module

SHADER = """
/* a /* nested */ @group(0) @binding(9) var<uniform> ghost: u32; */
alias Row = array<vec3<Real>, WIDTH / 2>;  // var<storage> unused: u32;
alias Real = f32;
const WIDTH = (SIZES.y << 1) >> 1;
const SIZES = vec2u(4, 0x8u);
const SLOT: u32 = max(1u, 2u);
override depth: u32 = WIDTH * 2;
struct Header { flag: u32, @align(16) @size(32) scale: f32, m: mat3x3f, rows: array<Row>, }
@binding(SLOT) @group(1) var<storage, read_write> größe: Header;
@group(0) @binding(0) var<storage> first: array<u32>;
@group(0) @binding(0) var<uniform> second: vec4<u32>;
var<workgroup> tile: array<atomic<u32>,depth>;
fn length_of(p: ptr<storage, array<u32>>) -> u32 { return arrayLength(p); }
fn deep() { größe.rows[0][1].x += 1.0; }
fn helper(second: u32) -> u32 { deep(); return second; }
@compute @workgroup_size(WIDTH, depth,) fn one() { let first = helper(1u); atomicAdd(&tile[first], 1u); }
@workgroup_size(1) @compute fn two() {
    for (var second = 0u; second < 2u; second++) { }
    let first = first[second.x] + length_of(&first);
}
"""


def kernel(entry, **overrides):
    return Kernel(parse_module(Source.of(SHADER, "s.wgsl")), entry, overrides)


def test_bindings_are_found_through_calls_and_not_through_shadows():
    assert [(v.name, v.group, v.binding, v.writable) for v in kernel("one").buffers] == [("größe", 1, 2, True)]
    assert [variable.name for variable in kernel("two").buffers] == ["first", "second"]


def test_layout_follows_aliases_constants_and_attributes():
    header = kernel("one").buffers[0].type
    assert [member.offset for member in header.members] == [0, 16, 48, 96]
    assert header.members[-1].type.stride == 64


def test_sizes_follow_overrides():
    assert kernel("one").workgroup_size == (8, 16, 1)
    assert kernel("one", depth=3).workgroup_size == (8, 3, 1)
    assert kernel("one", depth=3).workgroup_variables[0].type.size == 12


def test_array_length_through_a_pointer_is_seen():
    accesses = kernel("two").analysis.accesses
    assert [access.variable.name for access in accesses if access.action == "measure"] == ["first"]


def test_writes_are_told_from_reads():
    assert [each.variable.name for each in kernel("one").analysis.accesses if each.writes] == ["größe", "tile"]


@pytest.mark.parametrize(
    ("directive", "kept"), [("enable subgroups;", []), ("enable f16, /* c */\n subgroups,;", ["enable", "f16;"])]
)
def test_enable_subgroups_is_taken_out_and_lines_stay(directive, kept):
    entry = "@compute @workgroup_size(1) fn main() {}"
    small = Kernel(parse_module(Source.of(f"{directive}\n{entry}", "s")), "main", {})
    *opening, line, _ = render(small, avoid_refusals(small)).text.split("\n")
    assert (" ".join(opening).split(), len(opening), line) == (kept, directive.count("\n") + 1, entry)


@pytest.mark.parametrize(
    ("text", "position"),
    [
        ("\n/* open", "2:1"),
        ("@compute @workgroup_size(1) fn main() {\n  ( }", "2:5"),
        ("struct S { s: S }\nvar<workgroup> u: S;\n@compute @workgroup_size(1) fn main() { _ = u; }", "1:15"),
        ("const a = b; const b = a;\n@compute @workgroup_size(a) fn main() {}", "1:11"),
        ("override n: u32;\n@compute @workgroup_size(n) fn main() {}", "2:26"),
        ("fn main() {}\0", "1:13"),
    ],
)
def test_unreadable_shader_gets_a_position(text, position):
    with pytest.raises(ShaderError, match=f"^s:{position}: "):
        raise Kernel(parse_module(Source.of(text, "s")), "main", {}).errors[0]


def test_pointers_lead_to_every_variable_and_atomic_that_is_passed():
    text = """struct Counts { a: atomic<u32>, b: atomic<u32>, c: atomic<u32> }
    struct Outer { counts: Counts }
    var<workgroup> one: Outer;
    var<workgroup> two: atomic<u32>;
    fn bump(p: ptr<workgroup, atomic<u32>>) { let q = p; atomicAdd(q, 1u); }
    fn both(counts: ptr<workgroup, Counts>) { bump(&counts.a); bump(&counts.c); }
    @compute @workgroup_size(1) fn main() { both(&one.counts); bump(&two); }"""
    small = Kernel(parse_module(Source.of(text, "s")), "main", {})
    found = sorted((each.variable.name, each.members) for each in small.accesses(*small.workgroup_variables))
    assert found == [("one", ("counts", "a")), ("one", ("counts", "c")), ("two", ())]
    targets = [small.analysis.only_target(each.parameters[0]) for each in small.functions[1:]]
    assert targets == [small.workgroup_variables[0], None]


@pytest.mark.parametrize("write", ["textureStore(t, vec2(x, 0), vec4(1u))", "textureAtomicAdd(t, vec2(x, 0), 1u)"])
def test_coordinates_influence_where_a_texture_is_written(write):
    text = f"""@group(0) @binding(0) var<storage> x: u32;
        @group(0) @binding(1) var t: texture_storage_2d<r32uint, atomic>;
        @compute @workgroup_size(1) fn main() {{ {write}; }}"""
    writer = Kernel(parse_module(Source.of(text, "s.wgsl")), "main", {})
    x, t = writer.variables
    assert {t, Where(t)} <= Influence(writer.functions).of([x])


def test_a_kernels_text_has_nothing_of_an_assertion_that_follows_it():
    main, other = "@compute @workgroup_size(1) fn main() {}", "const_assert N > 0; const N = 1;"
    texts = {kernel_text(parse_module(Source.of(text, "s.wgsl")), "main") for text in (main, main + other)}
    assert len(texts) == 1
