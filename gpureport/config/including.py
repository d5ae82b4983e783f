"""Finds the configs that a config includes, and settles what they say about the run as a whole."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpureport.config import reading
from gpureport.config.nodes import Entries, Node, canonical
from gpureport.errors import ConfigError, display_path
from gpureport.places import Place

RUN_SETTINGS = ("adapters", "seed", "timeout")


def included_files(node: Node | None, folder: Path, own: Path | None) -> Iterator[tuple[str, Path, Place]]:
    """Each with the prefix for its checks' names, and the place that names it."""
    for item in reading.items(node):
        for prefix, listed in item.values.items() if isinstance(item, Entries) else [("", item)]:
            for entry in reading.items(listed) or [listed]:
                yield from ((prefix and f"{prefix}.", path, entry.location) for path in _files(entry, folder, own))


def _files(node: Node, folder: Path, own: Path | None) -> list[Path]:
    name = reading.text(node, "each config under `include`").replace("\\", "/")
    if "*" not in name:
        if name.isprintable() and glob.glob(f"{glob.escape(name)}/", root_dir=folder):
            cause = f"'{name}' is a folder. Here `include` lists config files; shader folders go in a check's `include`"
            raise ConfigError(cause, node.location)
        return [reading.existing(folder, reading.text(node, "`include`"), node.location)]
    matches = (folder / match for match in sorted(glob.glob(name, root_dir=folder, recursive=True)))
    if not (files := [path for path in matches if path.is_file() and path.resolve() != (own and own.resolve())]):
        raise ConfigError(f"no other config matches '{name}'", node.location)
    return files


def refuse_cycle(chain: Sequence[Path], path: Path, where: Place) -> None:
    resolved = [each.resolve() for each in chain]
    if path.resolve() in resolved:
        names = map(display_path, [*chain[resolved.index(path.resolve()) :], path])
        raise ConfigError(f"these configs include each other: {' -> '.join(names)}", where)


def settled(own: dict[str, Node], included: Sequence[dict[str, Node]]) -> dict[str, Node]:
    """The including file decides. Where it is silent, the others must agree, but the longest time-out serves all."""
    settings = {key: own[key] for key in RUN_SETTINGS if key in own}
    for key in (key for key in RUN_SETTINGS if key not in own):
        if not (nodes := [each[key] for each in included if key in each]):
            continue
        if key == "timeout":
            nodes = [max(nodes, key=lambda node: reading.number(node, "`timeout`", 0.001))]
        if other := next((node for node in nodes if canonical(node) != canonical(nodes[0])), None):
            cause = f"`{key}` differs from that at {nodes[0].location}; set it in the config that includes both"
            raise ConfigError(cause, other.location)
        settings[key] = nodes[0]
    return settings
