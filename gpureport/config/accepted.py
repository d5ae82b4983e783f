"""gpureport-accepted.yml: reads its entries."""

from pathlib import Path

from msgspec import Struct

from gpureport.config import reading
from gpureport.config.loader import DEFAULT_NAMES
from gpureport.config.nodes import Items, Node, parse_yaml
from gpureport.errors import ConfigError, display_path
from gpureport.results.accepting import Acceptance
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
    kernels = tuple(reading.text(each, "`kernel`") for each in reading.items(fields.get("kernel")))
    acceptance = Acceptance(
        place=node.location,
        kind=reading.choice(fields["kind"], "kind", RED_KINDS),  # type: ignore[arg-type]
        reason=texts["reason"],
        variable=texts.get("variable", ""),
        lines=tuple(reading.prose(each, "each of `lines`") for each in lines),
        message=texts.get("message", ""),
        change=texts.get("change", ""),
        kernels=kernels,
        only_as_warning="only" in fields and bool(reading.choice(fields["only"], "value of `only`", ["warning"])),
    )
    return Entry(acceptance, texts.get("config", DEFAULT_NAMES[0]))
