"""Finds a config, and loads it with all that it includes: from a file, a mapping, or the built-in checks."""

import contextlib
import glob
import hashlib
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpureport.config import model, nodes, reading
from gpureport.config.checks import CHECK, LEFT_OUT, read_check, read_left_out, selectors
from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Check, Config, Tolerance, buffer_of
from gpureport.config.nodes import Entries, Node, Scalar, canonical, read_yaml
from gpureport.config.reading import TEXT, WORDS, Form, Key, either, list_of, mapping_of
from gpureport.config.tensors import TOLERANCE, read_tolerance
from gpureport.errors import ConfigError, did_you_mean, display_path
from gpureport.places import Place
from gpureport.records import replace

CATALOG = Path(__file__).parent.parent / "catalog"
SCHEMA = Path(__file__).with_name("schema.json")
_MAX_INCLUDED = 1000
_NUMBERED = re.compile(r"\.[0-9]+$")
# Top-level keys that only hold anchors for the rest of the file.
_ANCHOR_KEY = re.compile("^(x-|[._])")

_ADAPTERS = Form("adapters").with_keys(
    use=Key(WORDS, "Selectors of the adapters to run on."),
    require=Key(WORDS, "Selectors that must each match an adapter."),
)
_INCLUDED = Form("included", either(TEXT, mapping_of(WORDS) | {"type": "object"}))
CONFIG = Form(
    "gpureport.yml",
    {
        "anyOf": [
            {"required": ["checks"]},
            {"required": ["include"]},
            {"required": ["left_out"]},
            {"required": ["program"]},
        ],
        "patternProperties": {_ANCHOR_KEY.pattern: {"description": "Holds YAML anchors."}},
    },
).with_keys(
    adapters=Key(
        either(_ADAPTERS, WORDS), "all, hardware, software, selected, a backend, a vendor or part of a label."
    ),
    seed=Key({"type": "integer", "minimum": 0}, "For the input values."),
    timeout=Key({"type": "number", "exclusiveMinimum": 0}, "Seconds for one case."),
    tolerance=Key(TOLERANCE, "The default for every check."),
    include=Key(
        either(_INCLUDED, list_of(_INCLUDED)),
        "Other config files whose checks run too: paths or patterns with *, relative to this file. As PREFIX: FILE,"
        " their checks are named PREFIX.NAME.",
    ),
    checks=Key(
        mapping_of(CHECK) | {"type": "object", "minProperties": 1},
        "Each check by its name. One with no `wgsl` is a built-in.",
    ),
    left_out=Key(list_of(LEFT_OUT), "Work of a captured program that no check replays. `gpureport capture` writes it."),
    program=Key(WORDS, "The recordings of a captured run, which are replayed as a case of their own."),
)
_RUN_SETTINGS = ("adapters", "seed", "timeout")
DEFAULT_NAMES = ("gpureport.yml", "gpureport.yaml")
_MAX_FOLDERS = 5000  # the working folder may be a whole home or disk
_MAX_NAMED = 5
_PASSED_OVER = (".git", "node_modules", "site-packages", "__pycache__")
_WORKFLOWS = Path(".github/workflows")  # a gpureport.yml there is a workflow


def builtin_names() -> list[str]:
    return sorted(path.stem for path in CATALOG.glob("*.yml"))


def load_config(path: Path | None = None) -> Config:
    """With no path: gpureport.yml in the working folder, or else the built-in checks."""
    path = path or _default_config()
    return _read_config(read_yaml(path), path, path.absolute().parent) if path else builtin_config()


def load_base(path: Path) -> Config:
    """That of --against, or the one in its folder."""
    return load_config(next((path / name for name in DEFAULT_NAMES if os.path.isfile(path / name)), path))


def builtin_config() -> Config:
    root = nodes.from_python({"checks": dict.fromkeys(builtin_names())}, Place("built-in checks"))
    return _read_config(root, None, CATALOG)


def mapping_config(mapping: Mapping[str, Any]) -> Config:
    """Its paths are relative to the working folder."""
    return replace(_read_config(nodes.from_mapping(mapping), None, Path.cwd()), is_mapping=True)


def _read_config(root: Node, path: Path | None, folder: Path) -> Config:
    reader = _FileReader()
    fields = reader.read(root, folder, [path] if path else [], "", Tolerance())
    given = fields.get("adapters")
    adapters = reading.mapping(given, "`adapters`", _ADAPTERS.keys) if isinstance(given, Entries) else {"use": given}
    seed, timeout = fields.get("seed"), fields.get("timeout")
    return Config(
        path=path,
        digest=hashlib.sha256("".join(reader.contents).encode()).hexdigest(),
        checks=tuple(_with_kernels([_with_peer(check, reader.checks) for check in reader.checks.values()])),
        left_out=tuple(reader.left_out),
        programs=tuple(_named_apart(reader.programs, reader.checks)),
        use=selectors(adapters.get("use")),
        require=selectors(adapters.get("require")),
        seed=int(reading.number(seed, "`seed`", 0, whole=True)) if seed else 0,
        timeout_s=reading.number(timeout, "`timeout`", 0.001) if timeout else model.DEFAULT_TIMEOUT_S,
    )


class _FileReader:
    """Gathers the checks of a config and of all that it includes."""

    def __init__(self) -> None:
        self.checks: dict[str, Check] = {}
        self.left_out: list[model.LeftOut] = []
        self.programs: list[model.Program] = []
        self.contents: list[str] = []
        self._seen: set[tuple[str, Path]] = set()

    def read(self, root: Node, folder: Path, chain: list[Path], prefix: str, tolerance: Tolerance) -> dict[str, Node]:
        """Returns the settings of the run. `chain` holds the files that lead here, with this one last."""
        reading.refuse_unfinished(root)
        holders = [key for key in reading.mapping(root, "the config") if _ANCHOR_KEY.match(key)]
        fields = reading.mapping(root, "the config", (*CONFIG.keys, *holders))
        files = list(_included_files(fields.get("include"), folder, chain[-1] if chain else None))
        listed = fields.get("checks", Entries({}, {}, root.location))
        left_out = [read_left_out(item, folder, prefix) for item in reading.items(fields.get("left_out"))]
        self.left_out += left_out
        if logs := tuple(_recording(item, folder) for item in reading.items(fields.get(model.PROGRAM))):
            self.programs.append(model.Program(prefix + model.PROGRAM, folder, logs))
        if not isinstance(listed, Entries) or not (listed.values or files or left_out or logs):
            raise ConfigError(
                "the config needs `checks`: a mapping from each check's name to its keys", listed.location
            )
        self.contents.append(json.dumps(canonical(root)))
        tolerance = read_tolerance(fields["tolerance"], "`tolerance`") if "tolerance" in fields else tolerance
        for name in listed.values:
            check = _read_listed(name, listed, folder, tolerance)
            same_as = check.same_as and replace(check.same_as, text=prefix + check.same_as.text)
            if other := self.checks.get(prefix + name):
                advice = "rename one, or give its file a prefix: `include: {PREFIX: FILE}`"
                raise ConfigError(f"there is also a check '{other.name}' at {other.location}; {advice}", check.location)
            self.checks[prefix + name] = replace(check, name=prefix + name, same_as=same_as)
        included = []
        for own_prefix, path, where in files:
            _refuse_cycle(chain, path, where)
            if (key := (prefix + own_prefix, path.resolve())) in self._seen:
                continue
            self._seen.add(key)
            if len(self._seen) > _MAX_INCLUDED or len(chain) >= nodes.MAX_NESTING:
                raise ConfigError(
                    f"`include` is over the limit of {_MAX_INCLUDED:,} files, {nodes.MAX_NESTING} deep", where
                )
            included.append(self.read(read_yaml(path), path.absolute().parent, [*chain, path], key[0], tolerance))
        return _settled(fields, included)


def _recording(node: Node, folder: Path) -> Path:
    return reading.existing(folder, reading.text(node, "each recording under `program`"), node.location)


def _named_apart(programs: Sequence[model.Program], checks: Mapping[str, Check]) -> Iterator[model.Program]:
    """Captures that are included with no prefix all call theirs the same."""
    taken = set(checks)
    for program in programs:
        names = itertools.chain([program.name], (f"{program.name}_{number}" for number in itertools.count(2)))
        taken.add(name := next(each for each in names if each not in taken))
        yield replace(program, name=name)


def _read_listed(name: str, listed: Entries, folder: Path, tolerance: Tolerance) -> Check:
    where, node = listed.keys[name], listed.values[name]
    if not name.strip():
        raise ConfigError("a check needs a name", where)
    fields = reading.mapping(node, f"check '{name}'", CHECK.keys)
    keys = node.keys if isinstance(node, Entries) else {}
    # A check that is named like a built-in and has lost its `wgsl` must not pass on the built-in's shader.
    builtin = "use" in fields or not keys.keys() & {"wgsl", "passes", "dispatch", "params", "expect"}
    if builtin:
        if "wgsl" in fields:
            raise ConfigError("`use` picks a built-in check, so it does not go with `wgsl`", keys["use"])
        chosen = reading.text(fields["use"], "`use`") if "use" in fields else name
        if chosen not in builtin_names():
            cause = f"'{chosen}' is not a built-in check" + ("" if "use" in fields else " and has no `wgsl`")
            raise ConfigError(cause + did_you_mean(chosen, builtin_names()), keys.get("use", where))
        shipped = reading.mapping(read_yaml(CATALOG / f"{chosen}.yml"), f"check '{chosen}'", CHECK.keys)
        # Its one path is made absolute, since those that the user lays over it are relative to their own folder.
        shader = Scalar(str(CATALOG / reading.text(shipped["wgsl"], "`wgsl`")), shipped["wgsl"].location, quoted=True)
        fields = shipped | {"wgsl": shader} | fields
    check = read_check(name, where, fields, folder, tolerance, builtin)
    _check_names(check)
    return check


def _check_names(check: Check) -> None:
    """Every name in an expression must mean something, before any of them is evaluated."""
    inputs, buffers = {buffer_of(name) for name in check.inputs}, set(map(buffer_of, model.tensor_names(check)))
    # A define with an unknown name in it is WGSL.
    steps = () if isinstance(check.passes, model.Hook) else check.passes
    passes = [replace(step, defines={}) if isinstance(step, model.Pass) else step for step in steps]
    sweeps = (*check.sweeps, *(check.bench.sweeps if check.bench else ()))
    for variables in {frozenset([*sweep, *check.defaults]) for sweep in sweeps}:
        for name, spec in check.inputs.items():
            if buffer_of(name) in variables:
                raise ConfigError(f"'{name}' is both an input and a shape variable; rename the variable", spec.location)
        parts = (check.where, check.inputs, check.params, check.scratch, check.expect, check.outputs, passes)
        for expression in model.found_in((*parts, check.samplers, check.overrides, check.tolerance), Expression):
            expression.require_names(variables | buffers)
    every_variable = {name for sweep in sweeps for name in sweep} | check.defaults.keys()
    for expression in model.found_in((check.known, check.bench, check.default_tolerance, check.layouts), Expression):
        expression.require_names(every_variable | buffers)
    for name, spec in check.inputs.items():
        if spec.shape is None and spec.value is None and "." not in name:
            raise ConfigError(f"input '{name}' needs a `shape` or a `value`", spec.location)
    for name, spec in check.scratch.items():
        if spec.shape is None and buffer_of(name) not in inputs:
            raise ConfigError(f"scratch buffer '{name}' needs a shape", spec.location)


def _with_peer(check: Check, checks: Mapping[str, Check]) -> Check:
    """With the check that its `same_as` names."""
    chain = [check]
    while word := chain[-1].same_as:
        if word.text not in checks:
            raise ConfigError(f"there is no check '{word.text}'{did_you_mean(word.text, checks)}", word.location)
        if (peer := checks[word.text]) in chain:
            names = " -> ".join(each.name for each in [*chain[chain.index(peer) :], peer])
            raise ConfigError(f"`same_as` goes in a circle: {names}", word.location)
        chain.append(peer)
    linked = chain.pop()
    for each in reversed(chain):
        linked = replace(each, peer=linked)
    return linked


def _with_kernels(checks: Sequence[Check]) -> Iterator[Check]:
    """NAME.1, NAME.2 and so on are one kernel on different data, as a capture writes them, if they run one shader."""
    by_stem: dict[str, dict[str, str]] = defaultdict(dict)  # the first check of each shader
    numbered = {}
    for check in checks:
        if (stem := _NUMBERED.sub("", check.name)) != check.name:
            numbered[check] = stem, by_stem[stem].setdefault(_shaders_of(check), check.name)
    for check in checks:
        if check in numbered:
            stem, first = numbered[check]
            check = replace(check, kernel=stem if len(by_stem[stem]) == 1 else first)
        yield check


def _shaders_of(check: Check) -> str:
    passes = model.kernel_passes(check.passes)
    if not passes or check.defines or any(each.defines or not isinstance(each.wgsl, Path) for each in passes):
        return check.name  # the text is not known yet
    return repr([(each.wgsl, each.entry and each.entry.text) for each in passes])


def _included_files(node: Node | None, folder: Path, own: Path | None) -> Iterator[tuple[str, Path, Place]]:
    """Each with the prefix for its checks' names, and the place that names it."""
    for item in reading.items(node):
        by_prefix = item.values if isinstance(item, Entries) else {"": item}
        for prefix, listed in by_prefix.items():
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


def _refuse_cycle(chain: Sequence[Path], path: Path, where: Place) -> None:
    resolved = [each.resolve() for each in chain]
    if path.resolve() in resolved:
        names = map(display_path, [*chain[resolved.index(path.resolve()) :], path])
        raise ConfigError(f"these configs include each other: {' -> '.join(names)}", where)


def _settled(own: dict[str, Node], included: Sequence[dict[str, Node]]) -> dict[str, Node]:
    """The including file decides. Where it is silent, the others must agree, but the longest time-out serves all."""
    settings = {key: own[key] for key in _RUN_SETTINGS if key in own}
    for key in _RUN_SETTINGS:
        if key in own or not (given := [each[key] for each in included if key in each]):
            continue
        if key == "timeout":
            given = [max(given, key=lambda node: reading.number(node, "`timeout`", 0.001))]
        if other := next((node for node in given if canonical(node) != canonical(given[0])), None):
            cause = f"`{key}` differs from that at {given[0].location}; set it in the config that includes both"
            raise ConfigError(cause, other.location)
        settings[key] = given[0]
    return settings


def _default_config() -> Path | None:
    found = [Path(name) for name in DEFAULT_NAMES if os.path.lexists(name)]
    if len(found) > 1:
        raise ConfigError(f"both {' and '.join(DEFAULT_NAMES)} exist; choose one with -c")
    if found and found[0].is_symlink() and not os.path.exists(found[0]):
        raise ConfigError(f"{found[0]} is a link to '{os.readlink(found[0])}', which does not exist")
    return found[0] if found else None


def no_config_notice() -> str:
    notice = (
        f"No {DEFAULT_NAMES[0]} was found in the working folder, so none of your shaders ran:"
        " these are the built-in checks, which test this machine."
    )
    if not (others := _configs_below()):
        return notice
    more = f" and {len(others) - _MAX_NAMED:,} more" if len(others) > _MAX_NAMED else ""
    return f"{notice} There is {', '.join(others[:_MAX_NAMED])}{more}; name one with -c, or the action's `config`."


def _configs_below() -> list[str]:
    """Nearest first. A name that is nearly right, such as .gpureport.yml, counts too."""
    found, waiting = [], [Path()]  # it grows while it is walked
    for folder in itertools.islice(waiting, _MAX_FOLDERS):
        with contextlib.suppress(OSError):
            for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _PASSED_OVER and folder / entry.name != _WORKFLOWS:
                        waiting.append(folder / entry.name)
                elif entry.name.lower().lstrip(".") in DEFAULT_NAMES:
                    found.append((folder / entry.name).as_posix())
    return found
