import signal

import pytest

from gpureport.runner.process import describe_exit, is_native_crash


@pytest.mark.parametrize("name", ["SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP"])
def test_a_fault_signal_is_a_native_crash(name):
    assert is_native_crash(-getattr(signal, name), "linux")


@pytest.mark.parametrize("code", [0, 1, 3, 139, -signal.SIGKILL, -signal.SIGTERM, -signal.SIGHUP])
def test_an_exit_or_a_kill_is_not(code):
    assert not is_native_crash(code, "linux")


@pytest.mark.parametrize("code", [0xC0000005, 0xC0000005 - 2**32, 0xC00000FD, 0xC0000409, 0xC0000374, 0x80000003, 3])
def test_an_unhandled_exception_on_windows_is_a_native_crash(code):
    assert is_native_crash(code, "win32")


@pytest.mark.parametrize("code", [0, 1, -11, 0xC000013A, 0xC0000135, 0xC0000017])
def test_ctrl_c_a_missing_library_or_want_of_memory_on_windows_is_not(code):
    assert not is_native_crash(code, "win32")


def test_a_windows_code_is_named():
    assert describe_exit(3221225477, "win32") == "exited with code 0xC0000005 (access violation)"
