import itertools
import signal

import pytest
from twins import write_project

from gpureport.config.loader import load_config
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool
from gpureport.runner.suite import Suite


def pytest_configure():
    # A background job ignores SIGINT, and one under nohup SIGHUP. The programs that tests interrupt would inherit
    # that, but they do not inherit a handler.
    for number in (signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture
def project(tmp_path):
    """Writes a config and the files beside it, and returns the config's path. `kernel` becomes kernel.wgsl."""

    def write(config, kernel=None, files=None):
        named = {"gpureport.yml": config, "kernel.wgsl": kernel, **(files or {})}
        return write_project(tmp_path, {name: text for name, text in named.items() if text is not None})

    return write


@pytest.fixture(scope="session")
def pool():
    with Pool(1) as shared:
        yield shared


@pytest.fixture(scope="session")
def pool_elsewhere():
    """For tests that change the working folder, since a worker words paths from the one that it started in."""
    with Pool(1) as shared:
        yield shared


@pytest.fixture
def run_config(pool, pool_elsewhere, pytestconfig):
    """Runs a config on lavapipe. Workers are kept between tests and read a file once, so give each test new paths."""

    def run(path, **options):
        own = pool if pytestconfig.invocation_params.dir.samefile(".") else pool_elsewhere
        report = Suite(load_config(path), Options(**{"use": ["lavapipe"], **options}), own).run()
        assert report.adapters, report.cases[0].message
        return report

    return run


@pytest.fixture
def run_files(tmp_path, run_config):
    return lambda files, **options: run_config(write_project(tmp_path, files), **options)


@pytest.fixture
def run_sample(tmp_path, run_config):
    """Runs a Sample of sample_checks.py, in a folder of its own each time."""
    folders = (tmp_path / f"sample{number}" for number in itertools.count())

    def run(sample, **options):
        (folder := next(folders)).mkdir()
        (folder / "kernel.wgsl").write_text(sample.kernel, encoding="utf-8")
        (folder / "gpureport.yml").write_text(sample.config, encoding="utf-8")
        return run_config(folder / "gpureport.yml", **options)

    return run
