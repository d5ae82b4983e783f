"""The clamp that the math probe advises is enough, by WGSL's table and on a driver."""

import re

import pytest
from sample_checks import elementwise
from twins import assert_all_pass, findings

from gpureport.case.messages import _WEAK_FUNCTIONS
from gpureport.case.probes.weak_math import _stand_in
from gpureport.wgsl.types import F16

LIMIT = float(re.search(r"(\d+)\]", _WEAK_FUNCTIONS["tanh"].fix)[1])


def test_divisor_stays_where_f16_division_is_bounded(run_sample):
    divisor = _stand_in("tanh", F16).partition(" / ")[2].partition(";")[0]
    extra = f"fn divisor(x: f16) -> f16 {{ return {divisor}; }}"
    formula = f"f16(divisor(clamp(v, -{LIMIT}, {LIMIT})) <= {2**14})"
    assert_all_pass(run_sample(elementwise(formula, "ones_like(x)", "f16", "f16", extra)))


@pytest.mark.parametrize("type_", ["f16", "f32"])
def test_advised_clamp_mends_the_finding(run_sample, type_):
    unclamped = findings(run_sample(elementwise("tanh(v)", "tanh(x)", type_, type_)))
    assert {finding.fix.partition(" On a copy")[0] for finding in unclamped} == {_WEAK_FUNCTIONS["tanh"].fix}
    report = run_sample(elementwise(f"tanh(clamp(v, -{LIMIT}, {LIMIT}))", "tanh(x)", type_, type_))
    assert_all_pass(report)
    assert "math" in report.cases[0].probes
