"""How many compute shaders of ten public projects load unedited and dispatch: real_shaders.py FOLDER_OF_CHECKOUTS

A file counts if gpureport runs every compute entry point in it on lavapipe. `init` drafts each check, with the defines
and overrides that real_shaders.yml takes from the project's host code. What the draft leaves open gets a small value,
and one workgroup runs, under the adapter's own limits. The data is made up, so a finding about the result still counts:
this is no test of the shaders.
"""

import argparse
import fnmatch
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from gpureport.config.loader import mapping_config
from gpureport.config.reading import UNFINISHED
from gpureport.errors import UserError
from gpureport.init.draft import draft_config
from gpureport.results.cases import Case
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool
from gpureport.runner.suite import Suite

PROJECTS = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text(encoding="utf-8"))
GOALS = {"all": 110, "bevy": 25}
SIZE = 64
FILLS = (0, 1, 2**32 - 1)  # of every input, in turn: a loop that data ends may spin on one of them
ABOUT_THE_RESULT = ("mismatch", "unwritten", "input-changed", "out-of-bounds", "race", "uninitialised", "unjudged")

Keys = dict[str, Any]


def shaders_of(checkout: Path, project: Keys) -> list[Path]:
    files = {file for pattern in project["shaders"] for file in checkout.glob(pattern)}
    return sorted(file for file in files if "@compute" in file.read_text(encoding="utf-8"))


def settings_for(name: str, project: Keys) -> Keys:
    settings: Keys = {"defines": {}, "overrides": {}, "include": [], "joined": [], "constants": {}}
    for pattern, given in project.get("settings", {}).items():
        for key, value in given.items() if fnmatch.fnmatch(name, pattern) else ():
            settings[key] = settings[key] | value if isinstance(value, dict) else value
    return settings


def filled(value: Any, number: int) -> Any:
    if isinstance(value, dict):
        return {key: filled(each, number) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, number) for each in value]
    return number if value == UNFINISHED else value


def param(value: Any) -> Any:
    if not isinstance(value, dict):
        return filled(value, 1)
    known = {name: param(each) for name, each in value.items() if each != UNFINISHED}
    return known if len(known) == len(value) else known | {"*": 1}


def completed(draft: Keys, settings: Keys, fill: int) -> Keys:
    if unset := [name for name, value in draft.get("defines", {}).items() if value == UNFINISHED]:
        raise UserError(f"nothing defines {', '.join(unset)}")
    if draft["outputs"] == UNFINISHED:
        raise UserError("an entry point writes nothing")
    inputs = filled(draft.get("inputs", {}), SIZE)
    return draft | {
        "overrides": {name: settings["overrides"].get(name, it) for name, it in draft.get("overrides", {}).items()},
        "shapes": dict.fromkeys(draft.get("shapes", {}), SIZE),
        "inputs": {
            name: (it if isinstance(it, dict) else {"shape": it}) | {"fill": fill} for name, it in inputs.items()
        },
        "params": {name: param(value) for name, value in draft.get("params", {}).items()},
        "outputs": filled(draft["outputs"], SIZE),
        "dispatch": [1],
        "values": ["uniform"],
        "probes": [],
        "limits": "adapter",
    }


def has_run(case: Case) -> bool:
    return case.adapter == "lavapipe" and case.runs > 0 and (case.status == "passed" or case.kind in ABOUT_THE_RESULT)


def why_never_run(draft: Keys, settings: Keys, pool: Pool) -> str | None:
    for fill in FILLS:
        config = mapping_config({"checks": {"it": completed(draft, settings, fill)}})
        case, *_ = Suite(config, Options(use=["lavapipe"], timeout_s=120), pool).run().cases
        if has_run(case):
            return None
        if case.kind not in ("timeout", "driver", "deadlock"):
            break
    return f"{case.kind}: {case.message}"


def obstacle(shader: Path, checkout: Path, settings: Keys, pool: Pool) -> str | None:
    """Why it does not count."""
    with tempfile.TemporaryDirectory() as scratch:
        if settings["joined"] or settings["constants"]:
            parts = (shader, *(checkout / part for part in settings["joined"]))
            lines = [f'#include "{part.resolve()}"' for part in parts]
            lines += [f"const {name} = {value};" for name, value in settings["constants"].items()]
            (shader := Path(scratch, shader.name)).write_text("\n".join(lines), encoding="utf-8")
        try:
            draft = draft_config([shader], Path(), settings["defines"], [checkout / it for it in settings["include"]])
            if left_out := draft.obstacles + re.findall(r"^# Left out: (.*)", draft.text, re.MULTILINE):
                return left_out[0]
            for check in yaml.safe_load(draft.text)["checks"].values():
                if reason := why_never_run(check, settings, pool):
                    return reason
        except UserError as error:
            return str(error)
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"with the checkouts {', '.join(PROJECTS)} and wgmath")
    parser.add_argument("-k", dest="pattern", default="", help="only the files whose path holds this")
    args = parser.parse_args()
    if absent := [name for name in (*PROJECTS, "wgmath") if not (args.folder / name).is_dir()]:
        parser.error(f"{args.folder} has no checkout named {', '.join(absent)}")
    found, counted = Counter[str](), Counter[str]()
    with Pool(1) as pool:
        for name, project in PROJECTS.items():
            checkout = args.folder / name
            for shader in (it for it in shaders_of(checkout, project) if args.pattern in it.as_posix()):
                relative = shader.relative_to(checkout).as_posix()
                if reason := obstacle(shader, checkout, settings_for(relative, project), pool):
                    print(f"{name}/{relative}\n    {' '.join(reason.split())[:300]}", flush=True)
                found.update([name, "all"])
                counted.update([name, "all"] * (not reason))
    for name in (*PROJECTS, "all"):
        print(f"{name}: {counted[name]} of {found[name]}" + (f"; the goal is {GOALS[name]}" if name in GOALS else ""))
    return int(any(counted[name] < goal for name, goal in GOALS.items()))


if __name__ == "__main__":
    raise SystemExit(main())
