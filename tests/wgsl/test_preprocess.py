import pytest
from twins import write_project

from gpureport.errors import ShaderError
from gpureport.wgsl.preprocess.expand import preprocess
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.tokens import tokenize


@pytest.fixture
def expand(tmp_path, monkeypatch):
    """Preprocesses main.wgsl, with the folder `lib` to include from."""
    monkeypatch.chdir(tmp_path)

    def run(text, files=None, **defines):
        write_project(tmp_path, {"main.wgsl": text, **(files or {})})
        return preprocess(Source.read(tmp_path / "main.wgsl"), defines, [tmp_path / "lib"])

    return run


def words(source):
    return [token.text for token in tokenize(Source.of(source, "") if isinstance(source, str) else source)]


def origin_of(word, source):
    place = source.place(source.text.index(word))
    return place.file, place.line


@pytest.mark.parametrize("text", ["fn f() {{ let a = 1; }}", "fn f() {{ }}", "// #if {{ x }}\n/* /* #a */ {% b %} */"])
def test_plain_shader_is_left_as_it_is(expand, text):
    assert expand(text).text == text


def test_wgsl_tokens_survive(expand):
    text = "enable f16; a >>= 0x1.8p-3f + 1e-3 + 2.h + .5 + 07u; fn größe() -> array<vec4<f32>>{{b--;}} @id(0) c%=d<e"
    assert words(expand(text, UNUSED=1)) == words(text)


@pytest.mark.parametrize(
    ("text", "defines", "expected"),
    [
        ("#ifdef A\nyes\n#else\nno\n#endif", {"A": True}, "yes"),
        ("#ifdef A\nyes\n#else\nno\n#endif", {"A": False}, "no"),
        ("#ifdef A\nyes\n#else\nno\n#endif", {"A": 0}, "yes"),
        ("#ifndef A\n#define A 4\n#endif\nA", {}, "4"),
        ("#ifndef A\n#define A 4\n#endif\nA", {"A": 8}, "8"),
        ("#if A\nyes\n#endif\n#if B == false\nalso\n#endif", {"A": True, "B": False}, "yes also"),
        ("#if defined(A) || N > 4\nyes\n#endif", {"N": "8u"}, "yes"),
        ("#if N == 1\none\n#elif N == 2\ntwo\n#else\nmany\n#endif", {"N": 2}, "two"),
        ("#ifdef A\na\n#else ifdef B\nb\n#else if C > 1\nc\n#endif", {"C": 2}, "c"),
        ("#if T == f16\nhalf\n#elif T == f32\nfull\n#endif", {"T": "f32"}, "full"),
        ('#if T != "f16"\nfull\n#endif', {"T": "f32"}, "full"),
        ("#define Q4 4\n#define Q8 8\n#if T == Q8\neight\n#else\nfour\n#endif", {"T": "Q4"}, "four"),
        ("#define TWICE(x) \\\n  (2 * (x))\nTWICE(a +\n b)", {}, "(2 * (a + b))"),
        ("#define NAMED(x) load_##x\nNAMED(a)", {}, "load_a"),
        ("#define A 1\n#undef A\nA", {}, "A"),
        ("#define N 1\nN", {"N": 4}, "4"),
        ("#undef N\n#define N 1\nN #{N}", {"N": 4}, "4 4"),
        ("#undef A\n#ifdef A\nyes\n#endif", {"A": True}, "yes"),
        ("#define A\n#ifdef A\nyes\n#else\nno\n#endif\nA", {"A": False}, "no false"),
        ("#define ACT(x) x\nACT(a)", {"ACT": "tanh"}, "tanh(a)"),
        ("#define N {{ N | length }}\nN", {"N": [1, 2]}, "2"),
        ("#define K\n#if K == true\nyes\n#endif\n#{K} a K", {}, "yes true a"),
        ("#define K 2\nconst K = #{K}u + #K;", {}, "const K = 2u + 2;"),
        ("#{K}\n#define K 2\n#if #{K} > 1\nK\n#endif", {}, "2 2"),
        ("#define K 2\n#{K}\n#undef K\n#define K 3\n#{K}", {}, "2 3"),
        ("#if 1 << 4 == 16 || 1 << 99999999999\nyes\n#endif", {}, "yes"),
        (
            "{{ '%03d' % 7 }} {% set f = '{:.2f}'.format(1) %}{{ f }} {{ 2 ** 10 }} {{ 'a' * 2 }}",
            {},
            "007 1.00 1024 aa",
        ),
        ("{{ range(3) | map('string') | join(' + ') | replace('+', '-') | indent(4) }}", {}, "0 - 1 - 2"),
        ("{% for a, b in [(1, 2), (3, 4)] if a > 1 %}{{ b }} {{ loop.index }}{% endfor %}", {}, "4 1"),
        (
            "{% set n = namespace(s=0) %}{% for i in t %}{% set n.s = n.s + i %}{% endfor %}{{ n.s }}",
            {"t": [1, 2]},
            "3",
        ),
        ("{% macro m() %}({{ caller() }}){% endmacro %}{% call m() %}a{% endcall %}", {}, "(a)"),
        ("{% filter trim | upper %}a{% endfilter %} {% set b | upper %}b{% endset %}{{ b }}", {}, "A B"),
        ("{{ unset | default(4) }} {{ unset is defined }} {{ 'abc'[1:] }} {{ [1, 2] | sum }}", {}, "4 false bc 3"),
        ("a-N", {"N": -1}, "a - -1"),
        (
            "array<T, N> select(a, b, ON) OFF",
            {"T": "vec4<f32>", "N": 4, "ON": True, "OFF": False},
            "array<vec4<f32>, 4> select(a, b, true) false",
        ),
        ("/* /* inner */\n#error hidden\n*/ kept // it's\n#define A 1", {}, "kept"),
        ("const N = #{N}u; x{#{N}}", {"N": 4}, "const N = 4u; x{4}"),
        ("const N = {N}u; a: {T} = vec{N}(##N##);", {"N": 4, "T": "vec4u"}, "const N = 4u; a: vec4u = vec4(4);"),
        ("fn f() {BODY} if a {CALL}", {"BODY": "a();", "CALL": "b"}, "fn f() {a();} if a {b}"),
        ("a\nb\n#if 0\nc\nd\n#endif\n__LINE__", {}, "a b 7"),
        ("const N = #N;", {"N": 4}, "const N = 4;"),
        ("#ifdef A\n#{UNSET}\n#endif\nx", {}, "x"),
        ("const n = {{ n }}; p.n {{on}}", {"n": 4, "on": True}, "const n = 4; p.n true"),
        ("{{ n // 4 }} // {{ unset }}", {"n": 9}, "2"),
        ("fn f() {{{ body }}}", {"body": "a();"}, "fn f() { a(); }"),
        ("{% for i in range(n // 2) %}x{{ i }} {% endfor %}", {"n": 6}, "x0 x1 x2"),
        ("{%- if op.name == 'a' -%} a {%- else -%} b {%- endif %}", {"op": {"name": "b"}}, "b"),
        ("{% macro twice(v) %}{{ v }} + {{ v }}{% endmacro %}{{ twice('a') }}", {}, "a + a"),
        ("{# a remark #} kept", {}, "kept"),
    ],
)
def test_expansion(expand, text, defines, expected):
    assert words(expand(text, **defines)) == words(expected)


NUMBERS = "16h + 1.0h + 1.h + .5f + 2f + 4i + 0x1fi + 1e-3f + 1E3 + 0x1p4"


@pytest.mark.parametrize(
    ("text", "defines"),
    [
        (f"{NUMBERS} + v.h", {"h": "x", "f": 3, "i": False, "e": 1, "E3": 1, "p4": 1}),
        (f"#define h x\n#define f 3\n{NUMBERS} + v.h", {}),
        (f"#define SUM(h, f, i) {NUMBERS} + v.h\nSUM(x, 2, 3)", {}),
        ("ALL + v.h", {"ALL": NUMBERS, "h": "x", "f": 3}),
    ],
)
def test_no_macro_replaces_the_end_of_a_number(expand, text, defines):
    assert expand(text, **defines).text.strip() == f"{NUMBERS} + v.x"


def test_includes_nest_and_keep_their_own_lines(expand):
    files = {
        "lib/outer.wgsl": '#pragma once\n\n#include "deep/inner.wgsl"\nouter',
        "lib/deep/inner.wgsl": '#include "beside.wgsl"\n/* a\n b */ inner #{N}',
        "lib/deep/beside.wgsl": "#define WIDTH 8",
    }
    source = expand('#include "outer.wgsl"\n#include <outer.wgsl>\n#if 0\n\n#endif\nmain WIDTH', files, N=3)
    assert words(source) == words("inner 3 outer main 8")
    assert origin_of("inner", source) == ("lib/deep/inner.wgsl", 3)
    assert origin_of("outer", source) == ("lib/outer.wgsl", 4)
    assert origin_of("main", source) == ("main.wgsl", 6)


def test_config_wins_in_included_and_imported_files(expand):
    files = {"lib/a.wgsl": "#define A 1", "lib/b.wgsl": "#define B 1\nconst b = B;"}
    source = expand('#include "a.wgsl"\n#import b\nconst a = A;', files, A=2, B=3)
    assert words(source) == words("const a = 2; const b = 3;")


def test_lines_are_kept_through_loops_continuations_and_template_includes(expand):
    text = "#define A \\\n 1\nfirst\n{% for i in range(3) %}\nx{{ i }}\n{% endfor %}\n{% include 'part.wgsl' %}\nlast"
    source = expand(text, {"lib/part.wgsl": "// remark\npart"})
    assert [origin_of(word, source) for word in ("first", "x2", "part", "last")] == [
        ("main.wgsl", 3),
        ("main.wgsl", 5),
        ("lib/part.wgsl", 2),
        ("main.wgsl", 8),
    ]


def test_plain_import_comes_once_and_after_the_enables(expand):
    files = {"lib/a.wgsl": "#import b\nconst a = b;", "lib/b.wgsl": "enable f16;\nconst b = N;"}
    source = expand("#import a\n#import b\nconst c = a;", files, N=2)
    assert words(source) == words("enable f16; const c = a; const a = b; const b = 2;")
    assert origin_of("const b", source) == ("lib/b.wgsl", 2)


SHAPE = "#define_import_path blas::shape\nstruct View { size: u32 }\nfn size(v: View) -> u32 { return v.size; }"


@pytest.mark.parametrize(
    ("statement", "call"),
    [
        ("#import blas::shape as S", "S::size(S::View(1))"),
        ("#import blas::shape", "shape::size(blas::shape::View(1))"),
        ("#import blas::shape::{\n  size as length,\n  View,\n}", "length(View(1))"),
        ('#import "deep/any_name.wgsl" as S', "S::size(S::View(1))"),
    ],
)
def test_imported_names_do_not_clash_with_the_importers(expand, statement, call):
    source = expand(f"{statement}\nfn size() -> u32 {{ return {call}; }}", {"lib/deep/any_name.wgsl": SHAPE})
    assert words(source) == words(
        "fn size() -> u32 { return module1_size(module1_View(1)); }"
        "struct module1_View { size: u32 } fn module1_size(v: module1_View) -> u32 { return v.size; }"
    )


@pytest.mark.parametrize(
    ("text", "where", "cause"),
    [
        ("a\n#include 'x\n", "main.wgsl:2", "include|malformed"),
        ('a\n#include "absent.wgsl"', "main.wgsl:2", "cannot find 'absent.wgsl' to include"),
        ('#include "main.wgsl"', "main.wgsl:1", "includes itself"),
        ('#include "bad.wgsl"', "lib/bad.wgsl:2", "#error no good"),
        ("a\n#import absent", "main.wgsl:2", "cannot find 'absent' to import"),
        ("a\nb = other::c;", "main.wgsl:2", "cannot find 'other' to import"),
        ("a\n#ifdef A\nb", "main.wgsl:2", "Unterminated"),
        ("a\n#endif", "main.wgsl:2", "Misplaced"),
        ("a\n#if 1 +\n#endif", "main.wgsl:2", "evaluate"),
        ("a\n#ifdef\n#endif", "main.wgsl:2", "malformed"),
        ("a\n#defne A", "main.wgsl:2", "unknown directive '#defne'"),
        ("a\nb #{SIZ}", "main.wgsl:2", "'SIZ' is not under `defines`; did you mean 'SIZE'"),
        *((f"a\nb = {it}", "main.wgsl:2", "'SIZ' is not under `defines`") for it in ("#SIZ", "##SIZ##", "{SIZ}u")),
        ("a\nb {{ SIZ }}", "main.wgsl:2", "'SIZ' is not under `defines`; did you mean 'SIZE'"),
        ("a\n{% if %}", "main.wgsl:2", "in the template"),
        ("a\n{% if SIZE", "main.wgsl:2", "in the template"),
        ("a\n{{ SIZE.__class__.__mro__ }}", "main.wgsl:2", "unsafe"),
        ("a\n{% include 'absent' %}", "main.wgsl:2", "cannot find 'absent'"),
    ],
)
def test_errors_point_at_the_original_line(expand, text, where, cause):
    with pytest.raises(ShaderError, match=cause) as caught:
        expand(text, {"lib/bad.wgsl": "b\n#error no good"}, SIZE=1)
    assert str(caught.value).startswith(f"{where}:")
