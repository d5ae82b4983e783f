"""The statuses of a case, and the kinds of finding. No other word is either."""

from typing import Literal, get_args

Status = Literal["passed", "failed", "error", "skipped", "known"]

FailureKind = Literal[
    "mismatch",
    "unwritten",
    "input-changed",
    "out-of-bounds",
    "race",
    "uninitialised",
    "deadlock",
    "portability",
    "limit",
    "host",
    "changed",
    "slowdown",
]
ErrorKind = Literal["compile", "setup", "crash", "timeout", "unchecked"]
NotJudgedKind = Literal["driver", "unjudged"]  # a skip, unless the whole check is like that
Kind = Literal[FailureKind, ErrorKind, NotJudgedKind, "unsupported"]

FAILURE_KINDS: tuple[Kind, ...] = get_args(FailureKind)
NOT_JUDGED_KINDS: tuple[Kind, ...] = get_args(NotJudgedKind)
SKIP_KINDS: tuple[Kind, ...] = ("unsupported", *NOT_JUDGED_KINDS)
RED_KINDS: tuple[Kind, ...] = (*FAILURE_KINDS, *get_args(ErrorKind), *NOT_JUDGED_KINDS)


def status_of(kind: Kind | None) -> Status:
    if kind is None:
        return "passed"
    return "failed" if kind in FAILURE_KINDS else "skipped" if kind in SKIP_KINDS else "error"
