"""Remembers the kernels over which a compiler ended a worker, so that no later worker is given them to compile."""

from gpureport.runner.messages import Done, Lost, Task

MOST_RETRIES = 16  # of one task. Each of its kernels takes one, but a hook may give it new kernels every time.


class CompilerCrashes:
    def __init__(self) -> None:
        self._by_kernel: dict[str, Lost] = {}

    def note(self, outcome: Done | Lost) -> bool:
        """Whether it is such a crash. Its task is then to run again, and ask Tint whose fault that was."""
        if not (isinstance(outcome, Lost) and outcome.is_native_crash and outcome.compiling):
            return False
        self._by_kernel[outcome.compiling] = outcome
        return True

    def told_to(self, task: Task) -> Task:
        """The task also gets the crashes that are noted before it is handed out."""
        return task._replace(compiler_crashes=self._by_kernel)
