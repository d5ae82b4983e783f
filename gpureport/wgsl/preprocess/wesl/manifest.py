"""Reads `wesl.toml`."""

import re
import tomllib
from pathlib import Path

import msgspec
from msgspec import Struct

from gpureport.errors import ShaderError, display_path
from gpureport.places import Place

FILE_NAME = "wesl.toml"


class Dependency(msgspec.Struct):
    path: str | None = None
    package: str | None = None  # its name to the package manager


class _Keys(msgspec.Struct):
    root: str = "shaders"
    dependencies: dict[str, Dependency] | str = {}  # or "auto"


class Manifest(Struct, frozen=True):
    folder: Path
    root: Path
    dependencies: dict[str, Dependency]


def read_manifest(folder: Path) -> Manifest | None:
    file = folder / FILE_NAME
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        nested = table.get("package")  # where earlier drafts of the format have the keys
        keys = msgspec.convert(table | (nested if isinstance(nested, dict) else {}), _Keys)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        at = re.search(r"\(at line (\d+), column (\d+)\)", str(error))
        place = Place(display_path(file), *(map(int, at.groups()) if at else ()))
        raise ShaderError(f"cannot read {FILE_NAME}: {error}", place) from None
    root = (folder / keys.root).resolve()
    dependencies = {} if isinstance(keys.dependencies, str) else keys.dependencies
    return Manifest(folder, root.parent if root.is_file() else root, dependencies)
