"""Faults in a program's own calls, in JavaScript under Node."""

import pytest
from host_cases import assert_faults_are_found, assert_look_alikes_pass

pytestmark = pytest.mark.usefixtures("here")


def test_each_fault_is_told_once_at_its_own_line_and_no_shader_is_blamed(run_config):
    assert_faults_are_found(run_config, "javascript")


def test_right_programs_that_look_like_them_get_no_warning(run_config):
    assert_look_alikes_pass(run_config, "javascript")
