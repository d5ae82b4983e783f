"""Builds the recorder for a library, and the auditor that has it loaded."""

import contextlib
import os
import platform
import re
from pathlib import Path

from gpureport.capture.native import compiler, fitting
from gpureport.capture.native.headers import Header, exports_of, fitting_header, is_archive
from gpureport.errors import ConfigError, display_path

SOURCE = Path(__file__).with_name("c")
_AUDITOR = SOURCE / "auditor.c"
_FOR_EACH_PLATFORM = "$PLATFORM/auditor.so"  # the loader fills that in
_LOADER_OF_32_BITS = Path("/lib/ld-linux.so.2")
_MAX_AUDITOR_PATH = 255  # the loader passes over a longer one
FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-O1", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing")
# A header whose functions take other arguments must not get by with a warning.
_STRICT = ("-Werror=incompatible-pointer-types", "-Werror=int-conversion", "-Werror=implicit-function-declaration")
_FOR_CLANG = ("-Wno-error=incompatible-pointer-types-discards-qualifiers",)


def sources() -> list[Path]:
    return [path for path in sorted(SOURCE.glob("*.c")) if path != _AUDITOR]


def auditor(spare: Path) -> str:
    """As LD_AUDIT is to name it."""

    def make(folder: Path) -> None:
        compiler.output_of(*cc, *FLAGS, "-fno-sanitize=all", "-shared", _AUDITOR, "-o", folder / "auditor.so")
        # CC may build for another machine, and the loader would then complain in every process.
        if complaint := _complaint(folder / "auditor.so"):
            raise ConfigError(f"what {cc[0]} builds cannot be loaded here: {complaint}")
        if runs_32_bits:
            with contextlib.suppress(ConfigError):
                _add_idle_auditor(folder)

    if platform.system() != "Linux" or platform.libc_ver()[0] != "glibc":
        raise ConfigError("a program that uses webgpu.h can be recorded only on Linux with glibc")
    cc, runs_32_bits = compiler.command(), platform.machine() == "x86_64" and _LOADER_OF_32_BITS.exists()
    folder = compiler.cached([cc, runs_32_bits, _AUDITOR.read_bytes()], make, spare, _suits_the_loader)
    return str(folder / (_FOR_EACH_PLATFORM if (folder / "i686").exists() else "auditor.so"))


def _suits_the_loader(folder: Path) -> bool:
    return len(os.fsencode(folder / _FOR_EACH_PLATFORM)) < _MAX_AUDITOR_PATH and not {":", "$"} & {*str(folder)}


def _complaint(auditor: Path) -> str:
    return compiler.output_of("sh", "-c", 'env "$0" true 2>&1', f"LD_AUDIT={auditor}").strip()


def _add_idle_auditor(folder: Path) -> None:
    """For 32-bit programs, whose loader would complain of the other. It needs no 32-bit C library."""
    (folder / "i586").mkdir()
    (folder / "idle.c").write_text("unsigned la_version(unsigned version) { return 0; }\n")
    flags = ("-m32", "-fno-sanitize=all", "-fno-stack-protector", "-fPIC", "-shared", "-nostdlib")
    compiler.output_of(*compiler.command(), *flags, "idle.c", "-o", "i586/auditor.so", cwd=folder)
    for name in ("x86_64", "haswell", "xeon_phi"):
        (folder / name).symlink_to(".")
    if not _complaint(folder / _FOR_EACH_PLATFORM):
        (folder / "i686").symlink_to("i586")


def write_fitted(header: Header, folder: Path) -> set[str]:
    """fitted.h and passing.c. Gives the names of all hooks, which only the preprocessor can tell."""

    def hooks_in(*files: Path) -> set[str]:
        flags = (*FLAGS, *header.flags, f"-I{folder}", f"-I{SOURCE}", "-E", "-P")
        return fitting.hooks_in(compiler.output_of(*compiler.command(), *flags, *files))

    (folder / "fitted.h").write_text(fitting.facts(header, set()))
    hooks = hooks_in(*sources())
    (folder / "passing.c").write_text(fitting.passing_hooks(header, hooks))
    hooks |= hooks_in(folder / "passing.c")
    (folder / "fitted.h").write_text(fitting.facts(header, hooks))
    return hooks


def _compile(header: Header, library: Path, folder: Path, *more: str | Path) -> None:
    cc = compiler.command()
    strict = _STRICT + (_FOR_CLANG if "clang" in compiler.output_of(*cc, "--version") else ())
    flags = (*FLAGS, *strict, *header.flags, f"-I{folder}", f"-I{SOURCE}")
    try:
        compiler.output_of(*cc, *flags, *sources(), "passing.c", *more, cwd=folder)
    except ConfigError as error:
        what = f"the recorder for {library.name} does not build with {display_path(header.path)}"
        raise ConfigError(f"{what}: {error}") from None


def _inputs(header: Header) -> list[object]:
    own = sorted([*SOURCE.glob("*.[ch]"), *Path(__file__).parent.glob("*.py")])
    return [compiler.command(), header.text, *(path.read_bytes() for path in own)]


def shared_recorder(library: Path, given: Path | None, spare: Path) -> Path | None:
    """A library that can be loaded in this one's place. None if this is no WebGPU library."""
    cc = compiler.command()
    try:
        exports = exports_of(library)
    except ConfigError:  # such as a linker script
        return None
    if not exports:
        return None
    header = fitting_header(library, exports, given, spare)
    names = re.findall(r"^\s*SONAME\s+(.+)$", compiler.output_of("objdump", "-p", library), re.MULTILINE)

    def make(folder: Path) -> None:
        write_fitted(header, folder)
        # The recorder takes the library's name, and so must name that by a path. The auditor lets this spelling pass.
        path = f"/.{library}"
        empty = ("-shared", "-x", "c", os.devnull, "-o", folder / "empty.so")
        compiler.output_of(*cc, *empty, "-Xlinker", f"-soname={path}")
        literal = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        linking = ["-Wl,-Bsymbolic,-z,nodelete,--no-as-needed", "empty.so", "-ldl", "-pthread"]
        linking += (word for name in names for word in ("-Xlinker", f"-soname={name}"))
        _compile(header, library, folder, f'-DLIBRARY_PATH="{literal}"', "-shared", *linking, "-o", "recorder.so")

    return compiler.cached([*_inputs(header), library, names], make, spare) / "recorder.so"


def linker_flags(library: Path, given: Path | None) -> list[str]:
    """That put the recorder between a program and its static library."""
    compiler.command()
    try:
        exports = exports_of(library) if is_archive(library) else None
    except OSError as error:
        raise ConfigError(f"cannot read {display_path(library)}: {error.strerror}") from None
    if not exports:
        raise ConfigError(f"{display_path(library)} is no static library of WebGPU. A shared one needs no flags")
    header = fitting_header(library.resolve(), exports, given, None)

    def make(folder: Path) -> None:
        (folder / "hooks").write_text(" ".join(sorted(write_fitted(header, folder))))
        _compile(header, library, folder, "-g0", "-r", "-nostdlib", "-o", "recorder.o")
        compiler.output_of("objcopy", "--localize-hidden", folder / "recorder.o")  # the program may use those names

    folder = compiler.cached(_inputs(header), make, None)
    wraps = ",".join(f"--wrap={name}" for name in (folder / "hooks").read_text().split())
    return [str(folder / "recorder.o"), f"-Wl,{wraps}", "-pthread", "-ldl"]
