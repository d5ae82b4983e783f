"""Records a run of pytest, in its own process and in its children, and checks the capture when the tests are done."""

import contextlib
import importlib
import shlex
import shutil
import subprocess
import sys

import pytest

from gpureport import signals
from gpureport.capture.folder import DEFAULT_FOLDER, require_free
from gpureport.capture.launching import (
    PYTHON_RECORDER,
    recording_folder,
    recording_variables,
    recordings_in,
    watching_children,
)
from gpureport.capture.native.hosting import recording_ctypes
from gpureport.capture.native.serving import Recorders
from gpureport.capture.recording import Limits
from gpureport.errors import ConfigError


class CapturedSession:
    def __init__(self, config: pytest.Config) -> None:
        options, self._cwd = config.known_args_namespace, config.invocation_params.dir
        self._folder = self._cwd / (options.gpureport_capture or DEFAULT_FOLDER)
        self._cleanups = contextlib.ExitStack()
        config.add_cleanup(self._cleanups.close)
        try:
            require_free(self._folder)
            self._flags = shlex.split(options.gpureport_args)
            self._scratch = self._cleanups.enter_context(recording_folder(Limits()))
        except (ConfigError, ValueError) as error:
            raise pytest.UsageError(f"--gpureport: {error}") from None
        self._environment, self._lines = pytest.MonkeyPatch(), list[str]()
        for name, value in recording_variables(self._scratch).items():
            self._environment.setenv(name, value)
        with pytest.MonkeyPatch.context() as briefly:
            briefly.setattr(sys, "path", [str(PYTHON_RECORDER), *sys.path])
            self._recorder = importlib.import_module("_gpureport_recorder")
        self._recorder.start(str(self._scratch))
        self._watch = contextlib.ExitStack()
        recorders = Recorders(self._scratch)
        self._watch.enter_context(watching_children(self._scratch, recorders, is_own_too=True))
        self._watch.enter_context(recording_ctypes(recorders))
        self._cleanups.callback(self._stop)
        self._cleanups.enter_context(signals.before_dying(lambda: shutil.rmtree(self._scratch, ignore_errors=True)))

    def _stop(self) -> None:
        self._recorder.stop()
        self._watch.close()
        self._environment.undo()

    @pytest.hookimpl(trylast=True)  # after the session's fixtures are torn down
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._stop()
        have_run = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if have_run and not session.config.option.collectonly and not self._passes():
            self._lines.append("gpureport failed, so this run fails whatever its tests did.")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _passes(self) -> bool:
        from gpureport.capture.writing import write_capture

        try:
            with signals.exiting():
                outcome = write_capture(recordings_in(self._scratch), self._folder, Limits())
        except ConfigError as error:
            self._lines.append(f"error: {error}")
            return False
        finally:
            self._cleanups.close()
        self._lines += [*outcome.lines, f"error: {outcome.error}"] if outcome.error else outcome.lines
        if not outcome.config:
            return False
        command = [sys.executable, "-m", "gpureport", "run", "-c", str(outcome.config), *self._flags]
        run = subprocess.run(command, cwd=self._cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self._lines += run.stdout.splitlines()
        return not (run.returncode or outcome.error)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._lines:
            terminalreporter.section("gpureport")
        for line in self._lines:
            terminalreporter.write_line(line)
