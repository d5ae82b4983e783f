"""Whatever is thrown at the three readers, each gives a result or a located error."""

import re
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import CALLABLE, parse_expression
from gpureport.config.loader import load_config
from gpureport.engines.simulator.compiler import compiled
from gpureport.errors import ConfigError, UserError
from gpureport.numerics.bounds.bounded import Arithmetic
from gpureport.numerics.dtypes import precision_of
from gpureport.numerics.views import contiguous
from gpureport.places import Place
from gpureport.plan.cases import plan_cases
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.preprocess.expand import preprocess
from gpureport.wgsl.rewrite import Rewrite, render
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module

FOLDERS = sorted((Path(__file__).parent.parent / "corpus").iterdir())
CONFIGS = [
    (folder / "gpureport.yml").read_text().replace("kernel.wgsl", str(folder / "kernel.wgsl")) for folder in FOLDERS
]
SHADERS = [(folder / "kernel.wgsl").read_text() for folder in FOLDERS]
SEEDED = settings(
    derandomize=True, deadline=None, database=None, max_examples=600, suppress_health_check=list(HealthCheck)
)

ODD_NUMBERS = ["0", "-1", "1.5", "1e400", "9**9**9", "10**30", "1/0", "nan", "inf", "true", "None", "''", "[]", "0x"]
YAML_WORDS = [
    *("{", "}", "[", "]", ":", ",", "- ", "\n", "\t", "&a ", "*a", "<<: ", "~", "auto", "!!binary ", "? ", "{min: n}"),
    *("where: ", "layout: ", "{order: [0]}", "{python: x}", "{shape: n, range: ", "{fields: ", "view(x)", "x.T", "{}"),
]
WGSL_WORDS = [
    *"{}()[]<>;:,@&*.=#",
    "/*",
    "*/",
    "//",
    "fn",
    "var",
    "let",
    "for",
    "struct",
    "array",
    "atomic",
    "{{",
    "{%",
    "#if",
]


@st.composite
def mangled(draw, texts, words):
    pieces = re.findall(r"[\w./-]+|\s+|.", draw(st.sampled_from(texts)))
    replacements = st.one_of(st.sampled_from(words + ODD_NUMBERS), st.sampled_from(pieces), st.text(max_size=3))
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(pieces) - 1))
        pieces[at : at + draw(st.integers(0, 2))] = [draw(replacements)]
    return "".join(pieces)


@SEEDED
@given(content=st.one_of(mangled(CONFIGS, YAML_WORDS).map(str.encode), st.binary(max_size=40)))
def test_config_loader(tmp_path, content):
    (path := tmp_path / "gpureport.yml").write_bytes(content)
    try:
        assert plan_cases(load_config(path))
    except ConfigError as error:
        assert error.location and error.cause


def compound(parts):
    operators = st.sampled_from([*"+-*/%@&|^<,", "**", "//", "<<", "==", " and ", " in "])
    arguments = st.lists(st.one_of(parts, parts.map("axis={}".format)), max_size=3).map(", ".join)
    return st.one_of(
        st.builds("({} {} {})".format, parts, operators, parts),
        st.builds("{}({})".format, st.sampled_from(sorted(CALLABLE)), arguments),
        st.builds("{}[{}]".format, parts, st.one_of(parts, st.just("::-1"))),
        st.builds("({}).{}".format, parts, st.sampled_from(["T", "shape", "size", "sum()", "reshape(-1)"])),
        st.builds("[{}, {}]".format, parts, parts),
    )


@SEEDED
@given(
    text=st.one_of(
        st.recursive(st.sampled_from(["x", "k", "n", "f16", *ODD_NUMBERS]), compound, max_leaves=6), st.text()
    ),
    mode=st.sampled_from(["views", "data", "bounds"]),
)
def test_expression_interpreter(text, mode):
    ar = Arithmetic(precision_of(np.dtype(np.float32))) if mode == "bounds" else None
    x = np.arange(6.0).reshape(2, 3) / 4
    data = None if mode == "views" else {"x": ar.lift(x) if ar else x, "k": np.array([1, 0], np.uint32)}
    try:
        evaluate(
            parse_expression(text, Place("here")), {"n": 3, "x": contiguous((2, 3)), "k": contiguous((2,))}, data, ar
        )
    except ConfigError as error:
        assert error.location == Place("here")


@SEEDED
@given(text=st.one_of(mangled(SHADERS, WGSL_WORDS), st.text()))
def test_wgsl_reader(text):
    try:
        module = parse_module(preprocess(Source.of(text, "shader.wgsl"), {}, ()))
        for entry in module.entry_points:
            kernel = Kernel(module, entry, {})
            writes = kernel.places(access.reference for access in kernel.analysis.accesses if access.writes)
            assert all(place.file == "shader.wgsl" for place in writes)
            assert "gpureport_entry" in render(kernel, Rewrite(after="{}")).text
            compiled(kernel, False, False)
    except UserError as error:
        assert error.location.file == "shader.wgsl"
        assert 1 <= error.location.line <= text.count("\n") + 1
