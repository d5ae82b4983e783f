"""Loads a config from a file or a mapping, or the built-in checks."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpureport.config import reading
from gpureport.config.checks import CHECK_KEYS, anchor_paths, read_check, read_left_out, selectors
from gpureport.config.including import included_files, refuse_cycle, settled
from gpureport.config.locating import default_config
from gpureport.config.model import DEFAULT_TIMEOUT_S, Check, Config, LeftOut, Tolerance
from gpureport.config.names import check_names
from gpureport.config.nodes import MAX_NESTING, Entries, Node, canonical, from_mapping, from_python
from gpureport.config.peers import with_peers
from gpureport.config.tensors import read_tolerance
from gpureport.config.yaml_file import read_yaml
from gpureport.errors import ConfigError, did_you_mean
from gpureport.places import Place
from gpureport.records import replace

CATALOG = Path(__file__).parent.parent / "catalog"
SCHEMA = Path(__file__).with_name("schema.json")
TOP_KEYS = ("adapters", "seed", "timeout", "tolerance", "include", "checks", "left_out")
ADAPTER_KEYS = ("use", "require")
MAX_INCLUDED = 1000
# Top-level keys that only hold anchors for the rest of the file.
_ANCHOR_PREFIXES = ("x-", ".", "_")


def builtin_names() -> list[str]:
    return sorted(path.stem for path in CATALOG.glob("*.yml"))


def load_config(path: Path | None = None) -> Config:
    """With no path: gpureport.yml in the working folder, or else the built-in checks."""
    path = path or default_config()
    return _read_config(read_yaml(path), path, path.absolute().parent) if path else builtin_config()


def builtin_config() -> Config:
    return _read_config(
        from_python({"checks": dict.fromkeys(builtin_names())}, Place("built-in checks")), None, CATALOG
    )


def mapping_config(mapping: Mapping[str, Any]) -> Config:
    """Its paths are relative to the working folder."""
    return replace(_read_config(from_mapping(mapping), None, Path.cwd()), is_mapping=True)


def _read_config(root: Node, path: Path | None, folder: Path) -> Config:
    reader = _FileReader()
    fields = reader.read(root, folder, [path] if path else [], "", Tolerance())
    adapters = fields.get("adapters")
    choices = (
        reading.mapping(adapters, "`adapters`", ADAPTER_KEYS) if isinstance(adapters, Entries) else {"use": adapters}
    )
    return Config(
        path=path,
        digest=hashlib.sha256("".join(reader.contents).encode()).hexdigest(),
        checks=with_peers(reader.checks),
        left_out=tuple(reader.left_out),
        use=selectors(choices.get("use")),
        require=selectors(choices.get("require")),
        seed=int(reading.number(fields["seed"], "`seed`", 0, whole=True)) if "seed" in fields else 0,
        timeout_s=reading.number(fields["timeout"], "`timeout`", 0.001) if "timeout" in fields else DEFAULT_TIMEOUT_S,
    )


class _FileReader:
    """Gathers the checks of a config and of all that it includes."""

    def __init__(self) -> None:
        self.checks: dict[str, Check] = {}
        self.left_out: list[LeftOut] = []
        self.contents: list[str] = []
        self._seen: set[tuple[str, Path]] = set()

    def read(self, root: Node, folder: Path, chain: list[Path], prefix: str, tolerance: Tolerance) -> dict[str, Node]:
        """Returns the settings of the run. `chain` holds the files that lead here, with this one last."""
        reading.refuse_unfinished(root)
        holders = [key for key in reading.mapping(root, "the config") if key.startswith(_ANCHOR_PREFIXES)]
        fields = reading.mapping(root, "the config", (*TOP_KEYS, *holders))
        files = list(included_files(fields.get("include"), folder, chain[-1] if chain else None))
        listed = fields.get("checks", Entries({}, {}, root.location))
        left_out = [read_left_out(item, folder, prefix) for item in reading.items(fields.get("left_out"))]
        self.left_out += left_out
        if not isinstance(listed, Entries) or not (listed.values or files or left_out):
            raise ConfigError(
                "the config needs `checks`: a mapping from each check's name to its keys", listed.location
            )
        self.contents.append(json.dumps(canonical(root)))
        tolerance = read_tolerance(fields.get("tolerance")) or tolerance
        for name in listed.values:
            check = _read_listed(name, listed, folder, tolerance)
            same_as = check.same_as and replace(check.same_as, text=prefix + check.same_as.text)
            self._add(replace(check, name=prefix + name, same_as=same_as))
        included = []
        for own_prefix, path, where in files:
            refuse_cycle(chain, path, where)
            if (key := (prefix + own_prefix, path.resolve())) in self._seen:
                continue
            self._seen.add(key)
            if len(self._seen) > MAX_INCLUDED or len(chain) >= MAX_NESTING:
                raise ConfigError(f"`include` is over the limit of {MAX_INCLUDED:,} files, {MAX_NESTING} deep", where)
            included.append(self.read(read_yaml(path), path.absolute().parent, [*chain, path], key[0], tolerance))
        return settled(fields, included)

    def _add(self, check: Check) -> None:
        if (other := self.checks.setdefault(check.name, check)) is not check:
            cause = f"there is also a check '{check.name}' at {other.location}"
            raise ConfigError(
                f"{cause}; rename one, or give its file a prefix: `include: {{PREFIX: FILE}}`", check.location
            )


def _read_listed(name: str, listed: Entries, folder: Path, tolerance: Tolerance) -> Check:
    where, node = listed.keys[name], listed.values[name]
    if not name.strip():
        raise ConfigError("a check needs a name", where)
    fields = reading.mapping(node, f"check '{name}'", CHECK_KEYS)
    own = Entries(fields, node.keys if isinstance(node, Entries) else {}, where)
    # A check that is named like a built-in and has lost its `wgsl` must not pass on the built-in's shader.
    builtin = "use" in fields or not own.keys.keys() & {"wgsl", "passes", "dispatch", "params", "expect"}
    if builtin:
        if "wgsl" in fields:
            raise ConfigError("`use` picks a built-in check, so it does not go with `wgsl`", own.keys["use"])
        chosen = reading.text(fields["use"], "`use`") if "use" in fields else name
        if chosen not in builtin_names():
            cause = f"'{chosen}' is not a built-in check" + ("" if "use" in fields else " and has no `wgsl`")
            raise ConfigError(cause + did_you_mean(chosen, builtin_names()), own.keys.get("use", where))
        shipped = anchor_paths(read_yaml(CATALOG / f"{chosen}.yml"), CATALOG)
        assert isinstance(shipped, Entries)
        own = own.over(shipped)
    check = read_check(name, where, own, folder, tolerance, builtin)
    check_names(check)
    return check
