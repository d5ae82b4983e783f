"""How many of Tint's own test programs the front end types: tint_programs.py DAWN_CHECKOUT/test/tint

A program counts if Tint accepts it and it enables nothing experimental. It passes if every declaration, expression and
const_assert in it is typed with no error. Overrides with no default are given 32.
"""

import argparse
import time
from pathlib import Path

from gpureport.engines.tint import refusal_of
from gpureport.errors import ShaderError
from gpureport.wgsl.analysis.extensions import experimental_extensions
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_directives, parse_module

LEFT_OUT = ("bug", "vk-gl-cts", "fuzz", ".expected.")
GOAL = 0.995


def first_error(source: Source) -> ShaderError | None:
    try:
        module = parse_module(source)
    except ShaderError as error:
        return error
    unset = {name: 32 for name, override in module.declared("override").items() if not override.initializer}
    return next(iter(Program(module, unset).errors()), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    counted = failed = 0
    seconds = 0.0
    for path in sorted(folder.rglob("*.wgsl")):
        if any(word in path.relative_to(folder).as_posix() for word in LEFT_OUT):
            continue
        source = Source.read(path)
        if refusal_of(source) or experimental_extensions(parse_directives(source)):
            continue
        started = time.perf_counter()
        error = first_error(source)
        seconds += time.perf_counter() - started
        counted, failed = counted + 1, failed + bool(error)
        if error:
            print(error)
    print(f"{counted - failed:,} of {counted:,} programs typed ({1 - failed / max(counted, 1):.2%}) in {seconds:.1f} s")
    return 0 if counted and 1 - failed / counted >= GOAL else 1


if __name__ == "__main__":
    raise SystemExit(main())
