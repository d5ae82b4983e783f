"""python bindings.py WEBGPU_PY: prints the C header that ctypes bindings describe, for a package that ships no other.

The bindings are those that ctypeslib writes, as in dawn-python. They load their library, so this is a program.
"""

import ctypes
import re
import runpy
import sys
from typing import Any

_PLAIN = {"c": "char", "?": "_Bool", "f": "float", "d": "double", "P": "void *", "z": "char *"}


class _Header:
    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names
        self._defined: set[type] = set()
        self._callbacks: dict[type, str] = {}
        self.lines = ["#pragma once", "#include <stddef.h>", "#include <stdint.h>", "#define IS_FROM_BINDINGS 1"]

    def _type(self, type_: Any) -> str:
        if type_ is None:
            return "void"
        if issubclass(type_, ctypes.Structure):
            return f"struct {type_.__name__.removeprefix('struct_')}"
        if hasattr(type_, "_argtypes_"):
            return self._callback(type_)
        if not isinstance(code := type_._type_, str):
            return f"{self._type(code)} *"
        return _PLAIN.get(code) or f"{'u' if code.isupper() else ''}int{8 * ctypes.sizeof(type_)}_t"

    def _callback(self, type_: Any) -> str:
        if type_ not in self._callbacks:
            result, parameters = self._type(type_._restype_), self._parameters(type_._argtypes_)
            self._callbacks[type_] = f"WGPUFunction{len(self._callbacks)}"
            self.lines.append(f"typedef {result} (*{self._callbacks[type_]})({parameters});")
        return self._callbacks[type_]

    def _parameters(self, types: Any) -> str:
        return ", ".join(f"{self._type(each)} p{number}" for number, each in enumerate(types or ())) or "void"

    def _define(self, struct: Any) -> None:
        if struct in self._defined or not getattr(struct, "_fields_", None):
            return
        self._defined.add(struct)
        fields = [(name, type_) for name, type_ in struct._fields_ if not name.startswith("PADDING_")]
        for _, type_ in fields:
            self._define(type_)
        name = self._type(struct)
        self.lines.append(f"{name} {{ {' '.join(f'{self._type(type_)} {field};' for field, type_ in fields)} }};")
        self.lines.append(f'_Static_assert(sizeof({name}) == {ctypes.sizeof(struct)}, "as in the bindings");')

    def write(self) -> None:
        structs = [value for name, value in self._names.items() if name.startswith("struct_WGPU")]
        self.lines += [f"{self._type(struct)};" for struct in structs]
        for struct in structs:
            self._define(struct)
        for name, value in self._names.items():
            if re.fullmatch("WGPU[A-Za-z0-9]+", name) and isinstance(value, type):
                self.lines.append(f"typedef {self._type(value)} {name};")
            elif name.startswith("WGPU") and isinstance(value, int):
                self.lines.append(f"enum {{ {name} = {value} }};")
            elif name.startswith("wgpu") and hasattr(value, "argtypes"):
                self.lines.append(f"{self._type(value.restype)} {name}({self._parameters(value.argtypes)});")


if __name__ == "__main__":
    header = _Header(runpy.run_path(sys.argv[1]))
    header.write()
    print(*header.lines, sep="\n")
