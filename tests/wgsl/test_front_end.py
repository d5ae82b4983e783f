"""Scopes, templates, constants and limits. Tint confirms what each shader is said to mean."""

import random
import re
from pathlib import Path

import pytest
from engines.random_programs import RandomProgram

from gpureport.engines.simulator.compiler import compiled
from gpureport.engines.tint import refusal_of
from gpureport.engines.webgpu.workarounds.refusals import avoid_refusals
from gpureport.engines.webgpu.workarounds.wrong_results import correct_results
from gpureport.errors import ShaderError
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import render
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module


def main(body=""):
    return f"@compute @workgroup_size(1) fn main() {{ {body} }}"


def errors_in(text):
    try:
        return Program(parse_module(Source.of(text, "kernel.wgsl")), {}).errors()
    except ShaderError as error:
        return [error]


def chain(count, link):
    """In `link`, # is its number and $ the one before."""
    return "".join(link.replace("#", str(n)).replace("$", str(n - 1)) + "\n" for n in range(1, count + 1))


# In each, the claim between « and » holds.
CLAIMS = [
    # Scopes.
    "const a = b + 1; const b = 2; «a == 3»",
    "const a = 1; fn f() { const a = a + 1; { const a = a * 5; «a == 10» } }",
    "const a = 1; fn f() { { const a = 2; } «a == 1» const a = 3; }",
    "const a = 1; fn f() { for (const a = 2; false;) { const a = a + 1; «a == 3» } }",
    "const a = 1; fn f() { for (const a = 2; false;) {} «a == 1» }",
    "const a = 1; fn f() { loop { const a = 2; continuing { «a == 2» break if true; } } }",
    "const a = 1; fn f() { switch 0 { case 0 { const a = 2; } default { «a == 1» } } }",
    "const a = 1; fn f() { if true { const a = 2; } else { «a == 1» } }",
    "struct S { a: u32 } const a = 2u; fn f(S: S) { «a == 2» }",
    "fn f() { const g = 1; «g == 1» } fn g() { f(); }",
    "alias vec2 = vec3<i32>; const max = 4; «vec2(max).z == 4»",
    "alias f32 = i32; «f32(7) / 2 == 3»",
    # Templates.
    "const a = 1; const b = 2; «a<b || b>a»",
    "const a = 1; const b = 2; «(a<b) == (b>a)»",
    "const a = 1; const b = 2; «array<bool,2>(a<b,(b>a))[0]»",
    "const a = 1; const b = 2; «array<i32,select(1,2,a<b)>(5,6)[1] == 6»",
    "«array<i32,1<<1>(5,6)[1] == 6»",
    "«array<i32,(8>>2)>(5,6)[1] == 6»",
    "const v:vec2<i32>=vec2(3); const w:array<vec2<i32>,1,>=array(v); «w[0].y>=3»",
    "const w:array<vec2<i32>,1>=array<vec2<i32>,1>(); const a = 8; «a>>1u>=4»",
    # Tokens.
    "/* a /* nested */ comment */ const a = 1; // const a = 2;\n«a == 1»",
    "fn f() {{ /* not a template's tag */ }} «true»",
    "const größe = 1; const 𐰓𐰏𐰇 = 2; const ℘ = 3; «größe + 𐰓𐰏𐰇 == ℘»",
    "«0x1p4f + 1e1 + 1.f + .5e1 + 0x.8p2 + 0X1.8 == 35.5»",
    "«0x1e+2 == 32 && 0x1f == 31»",
    # Abstract numbers.
    "«(1 << 40) / 3 == 366503875925»",
    "«-7 / 2 == -3 && -7 % 2 == -1 && -7.5 % 2 == -1.5»",
    "«7 / 2 * 1.0 == 3.0 && 7 / 2.0 == 3.5»",
    "«5 >> 64 == 0 && 5 >> 65 == 0»",
    "«16777217.0 != 16777216.0 && 16777217.0 == 16777216f»",
    "«0.1 + 0.2 != 0.3 && 1e300 / 1e299 > 9»",
    "«u32(4294967295) + 1 == 0u && bitcast<i32>(0xffffffffu) == -1»",
    "«i32(-2147483648) - 1 == 2147483647»",
    "«u32(-1i) == 0xffffffff && u32(-1f) == 0 && i32(3e9f) > 2147483000»",
    "«array(1, 2.5)[0] / 2 == 0.5 && vec2(1, 2u).x - 2 > 9»",
    "«frexp(48.0).exp == 6 && modf(vec2(-2.5)).whole.y == -2»",
    "struct S { a: vec2f, b: array<u32, 2> } «S(vec2(1, 2), array(3, 4)).b[1] + S().b[0] == 4»",
]


@pytest.mark.parametrize("claim", CLAIMS)
def test_a_claim_holds_and_its_opposite_fails(claim):
    true, false = (claim.replace("«", f"const_assert {sign}(").replace("»", ");") for sign in ("", "!"))
    assert refusal_of(Source.of(true, "")) is None
    assert not errors_in(true)
    assert [error.cause for error in errors_in(false)] == ["this const_assert fails"]


DOUBLING = "struct S0 { a: u32 }" + chain(35, "struct S# { a: S$, b: S$ }")
LARGE = "const c0 = vec4(1u);" + chain(15, "const c# = array(c$, c$);")
MISTAKES = {
    "parentheses": (main(f"_ = {'(' * 5000}1{')' * 5000};"), "deeper than the limit"),
    "a long sum": (main(f"_ = {'1 + ' * 5000}1;"), "deeper than the limit"),
    "prefixes": (main(f"_ = {'!' * 5000}true;"), "deeper than the limit"),
    "blocks": (main("{" * 5000 + "}" * 5000), "nested deeper"),
    "templates": (f"alias A = {'array<' * 900}u32{', 1>' * 900};", "nested deeper"),
    "aliases": ("alias A0 = u32;" + chain(99, "alias A# = array<A$, 1>;"), "nested deeper"),
    "doubling arrays": ("alias A0 = u32;" + chain(50, "alias A# = array<A$, 2>;"), "over 1 TiB"),
    "doubling structs": (DOUBLING + "const c = array<S35, 1>();", "more members than the limit"),
    "doubling constants": ("const c0 = 1;" + chain(40, "const c# = array(c$, c$);"), "over the limit"),
    "copies of a constant": (LARGE + chain(400, "const d# = array(c15);"), "over the limit"),
    "a long integer": (f"const c = {'9' * 9000};", "not a number that its type can hold"),
    "a long exponent": (f"const c = 0x1p{'9' * 9000};", "not a number that its type can hold"),
    "a large float": ("const c = 1e39f;", "not a number that its type can hold"),
    "a cycle": ("const a = b; const b = a;", "depends on itself"),
    "recursion": ("fn f() { g(); } fn g() { f(); }", "depends on itself"),
    "a struct in itself": ("struct S { a: array<S, 2> }", "depends on itself"),
    "a name out of scope": (main("{ let a = 1; } _ = a;"), "'a' is not declared"),
    "a local in the update": (main("for (var i = 0; i < 2; i += step) { let step = 1; }"), "'step' is not"),
    "no address space": ("var a: u32;", "needs an address space"),
    "an array of no size": (main("_ = array<u32>();"), "cannot be constructed"),
    "elements of no size": ("alias A = array<array<u32>, 2>;", "need a fixed size"),
    "an open comment": ("/* /* */", "never closed"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_a_located_error(name):
    text, words = MISTAKES[name]
    error = errors_in(f"\n{text}")[0]
    assert words in error.cause
    assert error.location.line > 1


def test_long_chains_do_not_recurse():
    text = "".join(reversed(chain(1500, "const c# = c$ + 1; fn f#() { f$(); f$(); }").splitlines(keepends=True)))
    text += "const c0 = 0; fn f0() {}" + main(f"f1500(); if false {{}} {chain(1500, 'else if c# == 0 {}')}")
    kernel = Kernel(parse_module(Source.of(text, "kernel.wgsl")), "main", {})
    assert kernel.program.meaning("c1500").value == [1500]
    assert len(kernel.functions) == 1502
    assert len(compiled(kernel, False, False).registers) > 1500


@pytest.mark.parametrize("type_", ["array<u32, 1 << 30>", "array<u32>"])
def test_the_simulator_refuses_a_value_that_it_cannot_hold(type_):
    text = f"@group(0) @binding(0) var<storage> a: {type_};\n" + main("let b = a;")
    with pytest.raises(ShaderError, match=r"kernel.wgsl:2.*too large to simulate"):
        compiled(Kernel(parse_module(Source.of(text, "kernel.wgsl")), "main", {}), False, False)


def test_a_damaged_shader_gives_a_tree_or_a_located_error():
    rng, outcomes = random.Random(0), set()
    corpus = sorted((Path(__file__).parents[1] / "corpus").rglob("*.wgsl"))
    texts = [RandomProgram(0, 1).text, *(path.read_text(encoding="utf-8") for path in corpus)]
    strays = [*"&*<>{}();@_", "f16", "bool", "array", "atomic<u32>", "mat2x2f", "sampler", "-1", "var", "return"]
    for _ in range(300):
        tokens = re.findall(r"\w+|\s+|.", re.sub("//.*", "", rng.choice(texts)))
        words = [position for position, token in enumerate(tokens) if not token.isspace()]
        for position in rng.sample(words, rng.randint(1, 2)):
            tokens[position] = rng.choice(["", rng.choice(strays), tokens[rng.choice(words)]])
        try:
            module = parse_module(Source.of("".join(tokens), "kernel.wgsl"))
            for entry in module.entry_points:
                kernel = Kernel(module, entry, {})
                render(kernel, correct_results(kernel) + avoid_refusals(kernel))
                compiled(kernel, False, False)
                outcomes.add("tree")
        except ShaderError as error:
            assert error.location.line >= 1
            outcomes.add("error")
    assert outcomes == {"tree", "error"}
