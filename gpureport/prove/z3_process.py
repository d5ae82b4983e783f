"""Talks to the Z3 program that the package `z3-solver` brings.

It cannot be a library here: Debian's lavapipe loads another version of Z3, and the two abort in one process.
"""

import re
import subprocess
from collections.abc import Sequence
from functools import cache
from importlib import metadata

_END = "end of answer"
# Its complete method for products takes no notice of the limit.
_OPTIONS = "(set-option :smt.arith.nl.nra false)(set-option :produce-models true)"


@cache
def _program() -> str:
    return next(str(file.locate()) for file in metadata.files("z3-solver") or () if file.name in ("z3", "z3.exe"))


class Z3:
    def __init__(self) -> None:
        self._process = subprocess.Popen([_program(), "-in"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.work = 0  # so far, in its own units
        self._answer(f"{_OPTIONS}(push)")

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def check(self, text: str, most_work: int, is_new: bool = True) -> bool | None:
        """Whether all that is asserted can hold, or None past the limit. Unless it is new, it adds to the last text."""
        limited = f"(set-option :rlimit {most_work})(check-sat)(set-option :rlimit 0)(get-info :rlimit)"
        verdict, _, work = self._answer(f"{'(pop)(push)' * is_new}{text}{limited}").split()
        self.work = int(work.rstrip(")"))
        return {"sat": True, "unsat": False, "unknown": None}[verdict]

    def values(self, names: Sequence[str]) -> list[int]:
        """In the example that it has just found."""
        answer = self._answer(f"(get-value ({' '.join(names)}))") if names else ""
        return [int(sign + digits) for sign, digits in re.findall(r"\(\w+ \(?(-?) ?(\d+)", answer)]

    def _answer(self, commands: str) -> str:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f'{commands}(echo "{_END}")\n')
        self._process.stdin.flush()
        lines = []
        for line in self._process.stdout:
            if _END in line:
                break
            lines.append(line)
        if "(error" in (answer := "".join(lines)):
            raise RuntimeError(answer)
        return answer
