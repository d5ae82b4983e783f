"""`{file: x.npy}`: which file that is at a shape, and the array in it."""

import math
import re
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from gpureport.config import reading
from gpureport.config.model import DataFile
from gpureport.config.nodes import Entries, Node
from gpureport.errors import ConfigError, display_path, near_miss
from gpureport.numerics.dtypes import Array
from gpureport.numerics.textures.images import read_png
from gpureport.places import Place

MAX_CASE_BYTES = 16 << 30
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_IN_ARCHIVE = re.compile(r"(.*?\.npz):(.*)", re.IGNORECASE)
_PICKLED = "holds pickled Python objects, which are never loaded; save an array of numbers"
_CUT_SHORT = "is cut short: it has fewer bytes than its header says"
_MOST_NAMES_LISTED = 12


def read_file(node: Node | None, folder: Path, other_keys: Collection[str] = ()) -> DataFile | None:
    if not (isinstance(node, Entries) and "file" in node.values):
        return None
    reading.mapping(node, "a file", ("file", *other_keys))
    return DataFile(folder, reading.text(node.values["file"], "`file`"), node.values["file"].location)


def path_of(file: DataFile, variables: Mapping[str, object]) -> Path:
    return _path_and_member(file, variables)[0]


def _path_and_member(file: DataFile, variables: Mapping[str, object]) -> tuple[Path, str]:
    """A shape variable may stand for the whole name, or in braces for a part of it. `data.npz:x` names a member."""
    name = str(variables.get(file.name, file.name))
    name = _PLACEHOLDER.sub(lambda match: str(variables.get(match[1], match[0])), name)
    name, member = parts.groups() if (parts := _IN_ARCHIVE.fullmatch(name)) else (name, "")
    return reading.existing(file.folder, name, file.location), member.strip()


def is_png(file: DataFile, variables: Mapping[str, object]) -> bool:
    return path_of(file, variables).suffix.lower() == ".png"


def open_array(file: DataFile, variables: Mapping[str, object], needs_values: bool) -> Array:
    """Numbers or records of them. Without `needs_values` only the shape and type hold, and no archive is unpacked."""
    path, member = _path_and_member(file, variables)
    try:
        if path.suffix.lower() == ".png":
            return _pixels(path.read_bytes(), path, file.location)
        if path.suffix.lower() == ".npz":
            array = _from_archive(path, member, needs_values, file.location)
        else:
            array = np.asarray(npy.open_memmap(path, mode="r"))  # a file that can be mapped holds no pickle
    except OSError as error:
        raise ConfigError(f"cannot read '{display_path(path)}': {error.strerror or error}", file.location) from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        cause = f"'{display_path(path)}' is not a .npz file as numpy.savez writes one ({str(error)[:120]})"
        raise ConfigError(cause, file.location) from None
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise ConfigError(f"'{display_path(path)}' {_refusal(str(error))}", file.location) from None
    if array.dtype.kind not in "biuf" and not array.dtype.names:
        raise ConfigError(f"'{display_path(path)}' holds {array.dtype}, and not real numbers", file.location)
    return array


def _from_archive(path: Path, member: str, needs_values: bool, location: Place) -> Array:
    with zipfile.ZipFile(path) as archive:
        entry = archive.getinfo(_chosen(archive, path, member, location) + ".npy")
        what = f"'{entry.filename.removesuffix('.npy')}' in '{display_path(path)}'"
        with archive.open(entry) as stream:
            version = npy.read_magic(stream)
            read_header = npy.read_array_header_2_0 if version > (1, 0) else npy.read_array_header_1_0
            shape, _, dtype = read_header(stream)
            if dtype.hasobject:
                raise ConfigError(f"{what} {_PICKLED}", location)
            if (size_bytes := math.prod(shape) * dtype.itemsize) > MAX_CASE_BYTES:
                raise ConfigError(f"{what} unpacks to over the limit of {MAX_CASE_BYTES >> 30} GiB", location)
            if size_bytes > entry.file_size - stream.tell():
                raise ConfigError(f"{what} {_CUT_SHORT}", location)
            if not needs_values and version <= (2, 0):  # NumPy has no public reader for the field names of a later one
                return np.broadcast_to(np.zeros((), dtype), shape)
            stream.seek(0)
            return npy.read_array(stream, allow_pickle=False)


def _chosen(archive: zipfile.ZipFile, path: Path, member: str, location: Place) -> str:
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if member in names or (not member and len(names) == 1):
        return member or names[0]
    listed = ", ".join(names[:_MOST_NAMES_LISTED]) + (" and more" if len(names) > _MOST_NAMES_LISTED else "")
    if not names:
        cause = "holds no array"
    elif member:
        cause = f"has no array '{member}'" + (near_miss(member, names) or f"; it has {listed}")
    else:
        cause = f"holds {len(names)} arrays ({listed}); name one, as in `{path.name}:{names[0]}`"
    raise ConfigError(f"'{display_path(path)}' {cause}", location)


@lru_cache(8)
def _pixels(content: bytes, path: Path, location: Place) -> Array:
    try:
        return read_png(content)
    except ValueError as error:
        raise ConfigError(f"'{display_path(path)}' is not a readable PNG file: {error}", location) from None


def _refusal(said: str) -> str:
    if "Python objects" in said:
        return _PICKLED
    if "greater than file size" in said:
        return _CUT_SHORT
    if "got b'PK" in said:
        return "is an archive, as numpy.savez writes one; give it a name that ends in .npz"
    return f"is not a .npy file as numpy.save writes one ({said[:120]})"
