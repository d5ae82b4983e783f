"""`gpureport trace`"""

import re

import pytest
from sample_checks import elementwise, serial
from slip_samples import right, slipped

from gpureport.cli.main import main
from gpureport.records import replace


@pytest.fixture
def trace(project, capsys):
    def run(sample, *words):
        code = main(["trace", "-c", str(project(sample.config, sample.kernel)), *words])
        printed = capsys.readouterr()
        return code, re.sub(" +", " ", printed.out + printed.err)

    return run


def test_an_element_gives_the_invocation_that_stores_it_with_long_loops_folded(trace):
    body = "var s = 0u;\nfor (var i = 0u; i < n; i++) { s += x[i]; }\ny[0] = s;"
    sample = serial(body, "sum(x)[None]", "u32", "u32", [100])
    sample = sample.with_keys(inputs={"x": {"value": "arange(n)"}})
    code, text = trace(sample, "-k", "lavapipe/k[n=100]", "--element", "y[0]")
    assert code == 0
    assert "y[0] is 4950, which is right" in text
    assert re.findall(r"s \+= x\[i\] -> (\d+); loads x\[(\d+)\] = \2", text) == [
        *(("0", "0"), ("1", "1"), ("4851", "98"), ("4950", "99"))
    ]
    assert "... 96 more passes" in text
    assert text.endswith("y[0] = s -> stores y[0] = 4950\n")
    assert trace(sample, "--all")[1].count("s += x[i]") == 100


def test_unasked_it_is_the_worst_element_of_the_smallest_case_that_fails(trace):
    code, text = trace(slipped("scan/wrong-total"))
    assert code == 0
    assert re.match(r"k\[n=33\] with uniform values, on the simulator\ny\[32\] is \d+, which is wrong", text)
    assert "invocation 0 of workgroup 1, in carry (dispatch 2):" in text


def test_an_invocation_is_traced_in_each_dispatch_by_either_id(trace):
    text = trace(right("scan"), "-k", "k[n=65]", "--invocation", "33,0,0")[1]
    assert re.findall("invocation [0-9].*", text) == [
        f"invocation 1 of workgroup 1, in {each}:" for each in ("blocks (dispatch 1)", "carry (dispatch 2)")
    ]
    second = trace(right("scan"), "-k", "k[n=65]", "--invocation", "1", "--workgroup", "1", "--dispatch", "2")[1]
    assert text.endswith(second.partition("\n")[2])


def test_a_dispatch_alone_is_kept_to(trace):
    assert re.findall(r"\(dispatch .\)", trace(slipped("scan/wrong-total"), "--dispatch", "1")[1]) == ["(dispatch 1)"]


def test_an_atomic_shows_what_this_invocation_found_and_left(trace):
    body = "atomicAdd(&total, 10u);\nlet swap = atomicCompareExchangeWeak(&total, 1u, 2u);\nif (i >= n)"
    sample = elementwise("v", "x", extra="var<workgroup> total: atomic<u32>;").edited("if (i >= n)", body)
    text = trace(sample, "--invocation", "3")[1]
    assert "-> loads total = 30; stores total = 40\n" in text
    assert "-> {640, false}; loads total = 640\n" in text


def test_a_stray_load_and_an_element_that_nobody_stores_are_said(trace):
    sample = elementwise("x[i + 1u]", "x").edited("i >= n", "i == 2u || i >= n").with_keys(shapes={"n": 5})
    assert "loads x at 5, out of range" in trace(sample, "--element", "y[4]")[1]
    assert "no invocation stores it" in trace(sample, "--element", "y[2]")[1]


def test_a_lanes_part_in_a_matrix_is_traced(trace):
    body = "subgroupMatrixStore<row_major>(&y, 0, subgroup_matrix_result<f32, 8, 8>(x[0]), n / 8u);"
    sample = serial(body, "0 * x + x[0]", sizes=[64]).edited("size(1)", "size(32)")
    sample = replace(sample, kernel="enable chromium_experimental_subgroup_matrix;" + sample.kernel)
    code, text = trace(sample, "--element", "y[19]")
    assert (code, "invocation 2 of" in text, "a part of each matrix" in text) == (0, True, True)
    assert "stores y[16] = (" in text
    assert "subgroups of 8 or more" in trace(sample, "--subgroup-size", "4")[1]


def test_a_loop_that_never_ends_is_traced_as_far_as_it_ran(trace):
    sample = serial("var i = 0u;\nwhile (i != 7u) { i += 2u; }\ny[0] = 1.0;", "ones(1)", sizes=[1])
    text = trace(sample, "--budget", "0.01")[1]
    assert "more passes" in text
    assert text.endswith("--budget allows more.\n")


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["-k", "nothing"], "no case matches -k 'nothing'"),
        (["--element", "z[0]"], "there is no 'z'"),
        (["--element", "y[200]"], "'y' has shape [200] in k[n=200], and no [200]"),
        (["--element", "y[-1]"], "is not an element such as"),
        (["--invocation", "0,1"], "has no such invocation; it dispatches [4, 1, 1] workgroups of [64, 1, 1]"),
        (["--invocation", "a"], "is not one to three whole numbers"),
        (["--values", "odd"], "has no values 'odd'"),
    ],
)
def test_bad_usage_is_said(trace, words, error):
    code, text = trace(elementwise("v", "x"), *words)
    assert code == 2
    assert error in text
