"""Faults in a program's own calls, in Python."""

import pytest
from host_cases import SHORT, F, X, Y, assert_faults_are_found, assert_look_alikes_pass, checked, shader, told

pytestmark = pytest.mark.usefixtures("here")


def test_each_fault_is_told_once_at_its_own_line_and_no_shader_is_blamed(run_config):
    assert_faults_are_found(run_config, "python")


def test_right_programs_that_look_like_them_get_no_warning(run_config):
    assert_look_alikes_pass(run_config, "python")


def test_elements_that_a_kernel_passes_over_are_unwritten_at_its_store(run_config):
    late = shader("if i > 1u && i < p { y[i] = x[i]; }", x=F, y=F, p="u32")
    programs = {
        "last": (f"{X}; {Y}; run(k, [x, y], 1); read(y)", SHORT),
        "first": (f"{X}; {Y}; run(k, [x, y, write(uniform(4), u32([8]))], 1); read(y)", late),
    }
    found = [each for case in checked(run_config, "python", programs) for each in case.warnings]
    assert [(each.kind, each.message.partition(" in ")[0], each.places[0].line) for each in found] == [
        ("unwritten", "'last' leaves element 7 of the 8", 5),
        ("unwritten", "'first' leaves elements 0 to 1 of the 8", 6),
    ]


def test_a_rewrite_that_cannot_be_tried_is_a_warning_and_the_report_says_what_was_not_tried(run_config):
    calls = "x = blank(65 << 20); y = blank(64); p = uniform(4)"
    calls += "".join(f"; write(p, u32([{n}])); encode(k, [x, y, p], 1)" for n in (0, 8)) + "; submit(); read(y)"
    programs = {"table": (calls, shader("y[p + i] = x[i] + 1.0;", x=F, y=F, p="u32"))}
    cases = checked(run_config, "python", programs)
    ((message, is_red),) = told(cases, programs)["table"]
    assert (message.endswith("no replay could try what that changes"), is_red) == (True, False)
    assert any("some faults of host code were not looked for" in note for case in cases for note in case.notes)
