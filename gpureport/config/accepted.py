"""gpureport-accepted.yml: reads its entries, and finds the kernels of a config that each applies to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from gpureport.config import reading
from gpureport.config.loader import DEFAULT_NAMES
from gpureport.config.model import Config, kernel_passes
from gpureport.config.nodes import Items, Node, parse_yaml, read_limited
from gpureport.errors import ConfigError, display_path
from gpureport.records import replace
from gpureport.results.accepting import Acceptance
from gpureport.results.identity import label_of
from gpureport.results.kinds import RED_KINDS

DEFAULT_FILE = Path("gpureport-accepted.yml")
WHAT = "the file of accepted findings"
_KEYS = ("kind", "variable", "lines", "message", "change", "kernel", "config", "only", "reason")


class Entry(Struct, frozen=True):
    acceptance: Acceptance
    config: str  # whose run it was written from, relative to the file


def entries_in(content: bytes, path: Path) -> list[Entry]:
    root = parse_yaml(content, display_path(path))
    if root is not None and not isinstance(root, Items):
        raise ConfigError(f"{WHAT} must be a list, in which each entry starts with `- kind:`", root.location)
    return [_entry(item) for item in root.items] if root else []


def _entry(node: Node) -> Entry:
    fields = reading.mapping(node, "an accepted finding", _KEYS)
    texts = {key: reading.prose(fields[key], f"`{key}`") for key in fields.keys() - {"lines", "kernel"}}
    for key in ("kind", "reason"):
        if not texts.get(key):
            raise ConfigError(f"an accepted finding needs a `{key}`", node.location)
    if not fields.keys() & {"variable", "lines", "message"}:
        raise ConfigError("an accepted finding needs a `variable`, `lines` or a `message`", node.location)
    # A line has commas of its own, so only YAML's brackets or dashes make a list of these.
    lines = given.items if isinstance(given := fields.get("lines"), Items) else [given] if given else []
    kernels = tuple(label_of(reading.text(each, "`kernel`")) for each in reading.items(fields.get("kernel")))
    acceptance = Acceptance(
        place=node.location,
        kind=reading.choice(fields["kind"], "kind", RED_KINDS),  # type: ignore[arg-type]
        reason=texts["reason"],
        variable=texts.get("variable", ""),
        lines=tuple(reading.prose(each, "each of `lines`") for each in lines),
        message=texts.get("message", ""),
        change=texts.get("change", ""),
        kernels=kernels,
        applied_to=kernels or None,
        only_as_warning="only" in fields and bool(reading.choice(fields["only"], "value of `only`", ["warning"])),
    )
    return Entry(acceptance, texts.get("config", DEFAULT_NAMES[0]))


def with_accepted(config: Config, others: Sequence[Path] = ()) -> Config:
    """With the entries of the file in the working folder, if there is one, and of the others."""
    paths = {os.path.realpath(path): path for path in [DEFAULT_FILE] if os.path.lexists(path)}
    paths |= {os.path.realpath(path): path for path in others}
    kernels, acceptances = _Kernels(config), []
    for path in paths.values():
        for entry in entries_in(read_limited(path, WHAT), path):
            if acceptance := kernels.scoped(entry.acceptance, path.parent / entry.config):
                acceptances.append(acceptance)
    return replace(config, acceptances=tuple(acceptances))


class _Kernels:
    """Another kernel may well have a line with the same text, and an entry must not accept a fault there."""

    def __init__(self, config: Config) -> None:
        self._path = config.path
        self._programs = [each.name for each in config.programs]
        self._labels = {*self._programs, *(label_of(each.kernel) for each in config.left_out)}
        self._by_shader: dict[object, set[str]] = defaultdict(set)
        for check in config.checks:
            self._labels.add(label := label_of(check.kernel or check.name))
            for each in kernel_passes(check.passes):
                self._by_shader[each.wgsl].add(label)
        self._by_stem: dict[str, set[str]] = defaultdict(set)
        for label in self._labels:
            self._by_stem[_unnumbered(label)].add(label)

    def scoped(self, entry: Acceptance, origin: Path) -> Acceptance | None:
        """None for an entry of another config, where several share the file."""
        named = self._labels.intersection(entry.kernels)
        if entry.identity.is_of_its_lines:
            named = self._with_same_lines(entry.kernels)
        if named or not entry.kernels:
            return replace(entry, applied_to=tuple(sorted(named)) or None)
        if not self._path or (os.path.isfile(origin) and os.path.realpath(origin) != os.path.realpath(self._path)):
            return None
        # Its kernel has gone, or has another name, by which it cannot be found.
        return replace(entry, applied_to=None) if entry.lines else entry

    def _with_same_lines(self, labels: Iterable[str]) -> set[str]:
        """Under another number, in another check of the shader, or in the whole program."""
        named = set[str]().union(*(self._by_stem.get(_unnumbered(label), ()) for label in labels))
        if not named or named.intersection(self._programs):
            return self._labels if named else named
        return named.union(self._programs, *(each for each in self._by_shader.values() if each & named))


def _unnumbered(label: str) -> str:
    return re.sub(r"[\W_]*[0-9]+$", "", label)
