"""Reads the shader at a path. In a program's source, `kernels.ts:blur` is the string with that name."""

import re
from collections.abc import Sequence
from pathlib import Path

from gpureport.errors import ShaderError
from gpureport.wgsl.source import Source

SHADER_SUFFIXES = (".wgsl", ".wesl")
_LANGUAGES = {
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".tsx"), "tsx"),
    ".rs": "rust",
    **dict.fromkeys((".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".inl", ".cu", ".mm"), "cpp"),
}
_NAMED = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, _LANGUAGES))})):(.+)", re.IGNORECASE)


def split_name(path: Path) -> tuple[Path, str]:
    """The file, and the name of a string in it, if one is given."""
    match = _NAMED.fullmatch(path.name)
    return (path.with_name(match[1]), match[2]) if match else (path, "")


def short_name(path: Path) -> str:
    file, name = split_name(path)
    return name if name.isidentifier() and name != "default" else file.stem


def read_shader(path: Path) -> Source:
    file, name = split_name(path)
    if not (language := _LANGUAGES.get(file.suffix.lower())):
        return Source.read(file)
    from gpureport.wgsl.embedded import HostFile  # its parsers would slow the start of every run

    return HostFile(Source.read(file), language).shader(name)


def every_shader(paths: Sequence[Path]) -> list[Path]:
    """With each shader of a program's source in its place. Where there is none at all, reading will say so."""
    return list(dict.fromkeys([each for path in paths for each in _shaders_in(path)] or paths))


def _shaders_in(path: Path) -> list[Path]:
    if not (language := _LANGUAGES.get(path.suffix.lower())) or split_name(path)[1]:
        return [path]
    from gpureport.wgsl.embedded import HostFile

    try:
        return [path.with_name(f"{path.name}:{name}") for name in HostFile(Source.read(path), language).shader_names()]
    except ShaderError:  # for whoever reads it to report
        return [path]
