"""`{file: x.npy}`: which file that is at a shape, and the array in it."""

import re
import tokenize
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from gpureport.config import reading
from gpureport.config.model import DataFile
from gpureport.config.nodes import Entries, Node
from gpureport.errors import ConfigError, display_path
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.images import read_png
from gpureport.places import Place

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def read_file(node: Node | None, folder: Path, other_keys: Collection[str] = ()) -> DataFile | None:
    if not (isinstance(node, Entries) and "file" in node.values):
        return None
    reading.mapping(node, "a file", ("file", *other_keys))
    return DataFile(folder, reading.text(node.values["file"], "`file`"), node.values["file"].location)


def path_of(file: DataFile, variables: Mapping[str, object]) -> Path:
    """A shape variable may stand for the whole name, or in braces for a part of it."""
    name = str(variables.get(file.name, file.name))
    name = _PLACEHOLDER.sub(lambda match: str(variables.get(match[1], match[0])), name)
    return reading.existing(file.folder, name, file.location)


def is_png(file: DataFile, variables: Mapping[str, object]) -> bool:
    return path_of(file, variables).suffix.lower() == ".png"


def open_array(file: DataFile, variables: Mapping[str, object]) -> Array:
    """Numbers or records of them, mapped and not yet read. A file that can be mapped holds no pickle."""
    path = path_of(file, variables)
    try:
        if is_png(file, variables):
            return _pixels(path.read_bytes(), path, file.location)
        array = np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise ConfigError(f"cannot read '{display_path(path)}': {error.strerror}", file.location) from None
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise ConfigError(f"'{display_path(path)}' {_refusal(str(error))}", file.location) from None
    if array.dtype.kind not in "biuf" and not array.dtype.names:
        raise ConfigError(f"'{display_path(path)}' holds {array.dtype}, and not real numbers", file.location)
    return array


@lru_cache(8)
def _pixels(content: bytes, path: Path, location: Place) -> Array:
    try:
        return read_png(content)
    except ValueError as error:
        raise ConfigError(f"'{display_path(path)}' is not a readable PNG file: {error}", location) from None


def _refusal(said: str) -> str:
    if "Python objects" in said:
        return "holds pickled Python objects, which are never loaded; save an array of numbers"
    if "greater than file size" in said:
        return "is cut short: it has fewer bytes than its header says"
    return f"is not a .npy file as numpy.save writes one ({said[:120]})"
