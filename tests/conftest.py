import textwrap

import pytest

from gpureport.config.loader import load_config
from gpureport.runner.pool import Pool
from gpureport.runner.suite import Options, Suite


@pytest.fixture
def project(tmp_path):
    """Writes a config and the files beside it, and returns the config's path. `kernel` becomes kernel.wgsl."""

    def write(config, kernel=None, files=None):
        for name, text in {"gpureport.yml": config, "kernel.wgsl": kernel, **(files or {})}.items():
            if text is not None:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path / "gpureport.yml"

    return write


@pytest.fixture(scope="session")
def pool():
    with Pool(1) as shared:
        yield shared


@pytest.fixture
def run_config(pool):
    """Runs a config on lavapipe. Workers are kept between tests and read a file once, so give each test new paths."""

    def run(path, **options):
        report = Suite(load_config(path), Options(**{"use": ["lavapipe"], **options}), pool).run()
        assert report.adapters, report.cases[0].message
        return report

    return run
