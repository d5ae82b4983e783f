import pytest
from twins import assert_twins, one_check


@pytest.fixture
def twins(run_config, tmp_path):
    def run(body, kernel, *faults):
        return assert_twins(run_config, tmp_path, one_check(body, kernel), *faults)

    return run
