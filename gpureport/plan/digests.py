"""Digests of a config and of each check, which are the same on any machine and in any folder."""

import contextlib
import functools
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from gpureport.config.expressions.syntax import Expression
from gpureport.config.files import path_of
from gpureport.config.model import Check, Config, DataFile, Hook, found_in
from gpureport.places import Place
from gpureport.plan.cases import Planned
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.wgsl.fingerprint import digest_of, reached_from, renumbered, tokens_by_declaration
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.syntax.tokens import tokenize


class Digests:
    def __init__(self, config: Config, cases: Sequence[Planned]) -> None:
        self._config, self._cases = config, cases
        self.of_file = functools.cache(_of_file)  # each is read once
        self._files = {check.name: list(found_in(replace(check, sweeps=()), DataFile)) for check in config.checks}

    def _paths(self, case: Planned) -> list[Path]:
        return [path_of(file, Scope(case.check, case.shape).variables) for file in self._files[case.check.name]]

    def of_config(self) -> str:
        """With its cases, files, shaders and hooks, whatever the text's line endings and byte-order marks."""
        config, cases = self._config, self._cases
        texts = [config.digest, *(case.name for case in cases), *dict.fromkeys(t for c in cases for t in c.shaders)]
        for path in dict.fromkeys(hook.path for check in config.checks for hook in _hooks_of(check)):
            with contextlib.suppress(OSError):
                texts.append(path.read_text(encoding="utf-8-sig", errors="replace"))
        logs = (log for program in config.programs for log in program.logs)
        texts += map(self.of_file, dict.fromkeys([*(path for case in cases for path in self._paths(case)), *logs]))
        return digest_of(texts)

    def of_checks(self, settings: object) -> dict[str, str]:
        """None has one that runs Python or another check, since there is no telling what those depend on."""
        by_check: dict[str, list[Planned]] = defaultdict(list)
        checked: dict[str, set[str]] = defaultdict(set)
        for case in self._cases:
            by_check[case.check.name].append(case)
            for text, entry in zip(case.shaders, case.entries, strict=True):
                checked[text].add(entry)
        codes = {text: _code_by_entry(text, entries) for text, entries in checked.items()}
        digests = {}
        for name, cases in by_check.items():
            check = cases[0].check
            if check.same_as or _hooks_of(check) or not all(case.shaders for case in cases):
                continue
            kernels = dict.fromkeys(each for case in cases for each in zip(case.shaders, case.entries, strict=True))
            texts = [*(codes[text][entry] for text, entry in kernels), content_of(_what_runs(check))]
            numbers = {kernel: number for number, kernel in enumerate(kernels)}
            for case in cases:
                in_order = [numbers[each] for each in zip(case.shaders, case.entries, strict=True)]
                texts.append(repr([case.shape, in_order, *map(self.of_file, self._paths(case))]))
            digests[name] = digest_of([renumbered("\0".join(texts)), repr(settings), own_code()])
        return digests


def content_of(value: Any) -> str:
    """Of a part of a check, without the places where it is written and the files lie."""
    match value:
        case Place() | Path():
            return ""
        case Expression():
            return repr(value.text)
        case DataFile():
            return repr(value.name.partition(".npz:")[2])
        case Struct():
            return content_of(structs.astuple(value))
        case dict():
            return content_of(list(value.items()))
        case list() | tuple():
            return f"[{','.join(map(content_of, value))}]"
    return repr(sorted(value) if isinstance(value, frozenset) else value)


def _what_runs(check: Check) -> Check:
    return replace(check, name="", kernel="", sweeps=(), frame=None, called_from=(), known=(), advisory="")


def _hooks_of(check: Check) -> list[Hook]:
    return list(found_in(replace(check, sweeps=()), Hook))


def _code_by_entry(text: str, entries: set[str]) -> dict[str, str]:
    """A compiler sees the whole module. So all of it counts for each, but for what another's check answers for."""
    if len(entries) == 1:
        return dict.fromkeys(entries, " ".join(token.text for token in tokenize(Source(text, ()))))
    module = parse_module(Source.of(text, ""))
    reached = {entry: set(reached_from(module, entry)) for entry in entries}
    of_any, tokens = set[str]().union(*reached.values()), tokens_by_declaration(module)
    return {
        entry: " ".join(" ".join(each) for name, each in tokens.items() if name in own or name not in of_any)
        for entry, own in reached.items()
    }


def _of_file(path: Path) -> str:
    with contextlib.suppress(OSError), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
    return ""


@functools.cache
def own_code() -> str:
    """Two commits of one version of gpureport may judge a kernel differently."""
    return digest_of(map(_of_file, sorted(Path(__file__).parent.parent.rglob("*.py"))))
