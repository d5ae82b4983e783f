"""Follows a path, such as `package::lights::sun`, to its module and its item."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpureport.errors import ShaderError, did_you_mean, display_path
from gpureport.places import Place
from gpureport.wgsl.preprocess.budget import ExpansionBudget
from gpureport.wgsl.preprocess.linker import ModulePath, Name
from gpureport.wgsl.preprocess.missing import missing_define, missing_file
from gpureport.wgsl.preprocess.wesl.manifest import FILE_NAME
from gpureport.wgsl.preprocess.wesl.modules import CONSTANTS, Module, read_module
from gpureport.wgsl.preprocess.wesl.packages import Package, Packages, module_file
from gpureport.wgsl.source import Source, error_at


class PathResolver:
    def __init__(
        self, source: Source, defines: Mapping[str, object], include: Sequence[Path], budget: ExpansionBudget
    ) -> None:
        self._defines = defines
        self._include = include
        self._budget = budget
        self._packages = Packages(Path(source.origins[0].file).resolve(), include)
        self.root = read_module(source, self._packages.own, defines, include, budget)
        self._by_file = {self.root.file: self.root}
        self._by_path: dict[tuple[Module, ModulePath], Module] = {}

    def item(self, user: Module, path: ModulePath, place: Place) -> Name[Module]:
        passed: set[Name[Module]] = set()
        while True:
            if path[:-1] == (CONSTANTS,) and not self._packages.named(CONSTANTS, user.package):
                raise missing_define(place, path[-1], self._defines)
            module, name = self.module(user, path[:-1] or path, place, path[-1]), path[-1]
            written = "::".join(path[:-1])
            if name in module.private and module is not user:
                raise error_at(place, f"'{name}' is private to '{written}'")
            if name in module.declared:
                return module, name
            if name not in module.exported:
                raise error_at(place, f"'{written}' does not declare '{name}'{_why_not(module, name)}")
            if (module, name) in passed:
                raise error_at(place, f"'{name}' is passed on in a circle, and never declared")
            passed.add((module, name))
            user, (path, _, place) = module, module.exported[name]

    def module(self, user: Module, path: ModulePath, place: Place, wanted: str = "") -> Module:
        """`wanted` is an item of it, which may tell where a package's root is."""
        if (user, path) not in self._by_path:
            if path[0] == "super":
                found = self._relative(user, path, place)
            else:
                package = user.package if path[0] == "package" else self._packages.named(path[0], user.package)
                if package is None:
                    raise missing_file(place, path[0], "import")
                found = self._in_package(package, path, place, wanted)
            self._by_path[user, path] = found
        return self._by_path[user, path]

    def _relative(self, user: Module, path: ModulePath, place: Place) -> Module:
        steps = next((index for index, part in enumerate(path) if part != "super"), len(path))
        folder, roots = user.file, user.package.roots
        for _ in range(steps):
            if user.package.manifest and roots == [folder]:
                raise error_at(place, f"`super` goes above the package's root, {display_path(folder)}")
            folder = folder.parent
        if not (file := module_file(folder, path[steps:])):
            raise _no_module(path, place, folder.joinpath(*path[steps:] or ["package"]))
        return self._read(file, user.package)

    def _in_package(self, package: Package, path: ModulePath, place: Place, wanted: str) -> Module:
        files = {root: file for root in package.roots if (file := module_file(root, path[1:]))}
        if not files:
            if len(package.roots) > 1:
                raise missing_file(place, "::".join(path), "import")
            raise _no_module(path, place, package.roots[0].joinpath(*path[1:] or ["package"]))
        roots = [root for root in files if root in self._packages.include][:1] or list(files)
        if len({files[root] for root in roots}) > 1:
            modules = {root: self._read(files[root], package) for root in roots}
            roots = [it for it in roots if wanted in (*modules[it].declared, *modules[it].exported)] or roots
        if len(candidates := dict.fromkeys(display_path(files[root]) for root in roots)) > 1:
            raise error_at(
                place,
                f"'{'::'.join(path)}' may be {' or '.join(candidates)}; "
                f"add the package's root to `include`, or name it in a {FILE_NAME}",
            )
        package.roots = roots
        return self._read(files[roots[0]], package)

    def _read(self, file: Path, package: Package) -> Module:
        if (key := file.resolve()) not in self._by_file:
            self._by_file[key] = read_module(Source.read(file), package, self._defines, self._include, self._budget)
        return self._by_file[key]


def _why_not(module: Module, name: str) -> str:
    declaration = re.compile(rf"\b(?:fn|const|override|struct|alias|var(?:<[^<>]*>)?)\s+{re.escape(name)}\b")
    if conditions := [it for it in module.left_out if declaration.search(it.text)]:
        return " with these defines; it is under " + ", and ".join(f"{it.condition} at {it.place}" for it in conditions)
    if name in module.imported:
        return "; to pass it on, write `public import` there"
    return did_you_mean(name, module.declared)


def _no_module(path: ModulePath, place: Place, stem: Path) -> ShaderError:
    return error_at(place, f"cannot find '{'::'.join(path)}' to import: there is no {display_path(stem)}.wesl")
