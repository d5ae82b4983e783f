"""Finds packages, and the files of their modules."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from gpureport.wgsl.preprocess.linker import ModulePath
from gpureport.wgsl.preprocess.wesl.manifest import Manifest, read_manifest

_SUFFIXES = (".wesl", ".wgsl")
_USUAL_ROOTS = ("src", "shaders", "src/shaders", "")
_USUAL_HOMES = ("", "crates", "packages", "node_modules", "vendor")


class Package(Struct, eq=False):
    roots: list[Path]  # where nothing says which it is, those that it may be
    manifest: Manifest | None = None


def module_file(root: Path, path: ModulePath) -> Path | None:
    """`root` may be any folder of a package. An empty path names the module that stands for the folder."""
    stems = [os.path.join(root, *path)] if path else [root / "package", root / "lib", root]
    names = (f"{stem}{suffix}" for stem in stems for suffix in _SUFFIXES)
    return next((Path(name) for name in names if os.path.isfile(name)), None)


class Packages:
    def __init__(self, shader: Path, include: Sequence[Path]) -> None:
        self.include = [folder.resolve() for folder in include]
        self._above = _up_to_the_repository(shader.parent)
        self._by_folder: dict[Path, Package] = {}
        self._by_name: dict[tuple[str, Package], Package | None] = {}
        manifest = next(filter(None, map(read_manifest, self._above)), None)
        if manifest and manifest.root.is_dir():
            self.own = self._by_folder[manifest.folder] = Package([manifest.root], manifest)
        else:
            self.own = Package(list(dict.fromkeys([*self._above, *self.include])), manifest)

    def named(self, name: str, user: Package) -> Package | None:
        if (name, user) not in self._by_name:
            folder = next(self._folders(name, user.manifest), None)
            self._by_name[name, user] = self._at(folder.resolve()) if folder else None
        return self._by_name[name, user]

    def _at(self, folder: Path) -> Package:
        if folder not in self._by_folder:
            manifest = read_manifest(folder)
            roots = [manifest.root] if manifest and manifest.root.is_dir() else [folder / it for it in _USUAL_ROOTS]
            self._by_folder[folder] = Package(roots, manifest)
        return self._by_folder[folder]

    def _folders(self, name: str, manifest: Manifest | None) -> Iterator[Path]:
        if manifest and (dependency := manifest.dependencies.get(name)):
            if dependency.path:
                yield manifest.folder / dependency.path
            name = dependency.package or name
        for top in self.include:
            yield from _with_name([top, *top.parents[:2]], name)
            yield from _inside(top, name)
        for top in dict.fromkeys([*(_up_to_the_repository(manifest.folder) if manifest else ()), *self._above]):
            yield from _inside(top, name)


def _up_to_the_repository(folder: Path) -> list[Path]:
    folders = [folder, *folder.parents]
    return folders[: next((count for count, it in enumerate(folders, 1) if (it / ".git").exists()), None)]


def _inside(top: Path, name: str) -> Iterator[Path]:
    for home in (top / it for it in _USUAL_HOMES):
        if "/" in name and os.path.isdir(home / name):
            yield home / name
        elif os.access(home, os.R_OK) and home.is_dir():
            yield from _with_name(sorted(home.iterdir()), name)


def _with_name(paths: Iterable[Path], name: str) -> Iterator[Path]:
    """Cargo takes `-` for `_`, and puts the version after a downloaded crate's name."""
    pattern = re.compile(re.escape(name.replace("-", "_")) + r"(_\d+\.\d+\.\d.*)?")
    return (path for path in paths if pattern.fullmatch(path.name.replace("-", "_")) and path.is_dir())
