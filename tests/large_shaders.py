"""Shaders that grow with `n` in two ways at once, so that an analysis which pairs the two takes n² steps."""


def _each(n, text, between=" "):
    return between.join(text.replace("#", str(i)).replace("$", str(i + 1)) for i in range(n))


def _shader(declarations, body):
    out = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;"
    return f"{out} {declarations} @compute @workgroup_size(1) fn main() {{ {body} }}"


LOOPS = {
    "branches": lambda n: _shader(
        "", f"{_each(n, 'var v# = 0u;')} loop {{ {_each(n, 'if v# == 1u { v# = 2u; }', ' else ')} break; }}"
    ),
    "wide condition": lambda n: _shader(
        "", f"{_each(n, 'var v# = 0u;')} while array({_each(n, 'v#', ',')})[out[0]] == 0u {{ {_each(n, 'v#++;')} }}"
    ),
    "loops and privates": lambda n: _shader(
        _each(n, "var<private> p#: u32;") + "fn f() {}", _each(n, "while p# < out[0] { p#++; f(); }")
    ),
}
POINTERS = {
    "members to one parameter": lambda n: _shader(
        f"struct S {{ {_each(n, 'm#: u32,')} }} var<workgroup> s: S;"
        f"fn f(p: ptr<workgroup, u32>) {{ {_each(n, '*p += #u;')} }}",
        _each(n, "f(&s.m#);"),
    ),
    "variables to one parameter": lambda n: _shader(
        f"{_each(n, 'var<private> v#: u32;')} fn f(p: ptr<private, u32>) {{ {_each(n, '*p += #u;')} }}",
        _each(n, "f(&v#);") + "out[0] = 1u;",
    ),
    "chain of lets": lambda n: _shader(
        f"{_each(n, 'var<private> v#: u32;')} fn f(p0: ptr<private, u32>) {{ {_each(n, 'let p$ = p#;')} }}",
        _each(n, "f(&v#);"),
    ),
    "chain of calls": lambda n: _shader(
        _each(n, "var<private> v#: u32; fn f#(p: ptr<private, u32>) { f$(p); f$(&v#); }")
        + f"fn f{n}(p: ptr<private, u32>) {{ *p = 1u; }}",
        "f0(&v0);",
    ),
    "many variables": lambda n: _shader(_each(n, "var<workgroup> w#: u32;"), _each(n, "w# = 1u;")),
}
