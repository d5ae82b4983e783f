"""C-style directives, through pcpp. `#import` lines pass through for the next step."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pcpp

from gpureport.results.cases import Place
from gpureport.wgsl.preprocess import templates
from gpureport.wgsl.preprocess.missing import missing_file
from gpureport.wgsl.source import MAX_SHADER_BYTES, Source, error_at
from gpureport.wgsl.tokens import blank_comments

_MASK = "gpureport_masked_"
_MAX_INCLUDE_DEPTH = 50
_ELSE_IF = re.compile(r"^(\s*)#\s*(?:else\s+if|elif)(n?def)?\b(.*)")
_CONDITION = re.compile(r"\s*#\s*(?:el)?if\b")
_COMPARISON = re.compile(r'("[^"]*"|\w+)\s*([=!]=)\s*("[^"]*"|\w+)')
_MACRO = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)
_WORD = re.compile(r"\b[^\W\d]\w*")


def expand_directives(source: Source, defines: Mapping[str, object], folders: Sequence[Path]) -> Source:
    expanded = _Preprocessor(defines, folders).expand(source)
    templates.refuse_unfilled(expanded, defines)
    return expanded


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, defines: Mapping[str, object], folders: Sequence[Path]) -> None:
        super().__init__()
        self._defines = defines
        self._folders = folders
        self._files: dict[str, Source] = {}
        self._macro_names = set(defines)
        for folder in folders:
            self.add_path(str(folder))
        self.rewrite_paths: list[Any] = []
        # As in C, false leaves a name undefined, so that sweeping [false, true] reaches both sides of an #ifdef.
        for name, value in defines.items():
            if value is not False and not isinstance(value, list | dict):
                self.define(f"{name} {' '.join(templates.as_wgsl(value).split())}")

    def expand(self, source: Source) -> Source:
        path = os.path.abspath(source.origins[0].file)
        self._last = source.origins[0]
        self.parse(self._prepare(source, path), path)
        lines: list[tuple[str, Place]] = []
        words: list[str] = []
        try:
            for count, token in enumerate(iter(self.token, None)):
                if count > MAX_SHADER_BYTES:
                    raise error_at(self._last, f"the shader expands to over {MAX_SHADER_BYTES:,} tokens")
                if token.value != "\n":
                    is_fused = token.value == "-" and words[-1:] == ["-"]  # `a-X` with X negative is no decrement
                    words.append(" " * is_fused + self._unmasked(token.value))
                else:
                    lines.append(("".join(words).replace("\n", " "), self._place(token)))
                    words = []
        except (AttributeError, IndexError, RecursionError):
            raise error_at(self._last, "this directive is incomplete or malformed") from None
        return Source.from_lines([*lines, ("".join(words), source.origins[-1])])

    def _unmasked(self, word: str) -> str:
        return "false" if self._defines.get(word) is False else word.removeprefix(_MASK)

    def _prepare(self, source: Source, path: str) -> str:
        source = blank_comments(source)  # pcpp would misread nested ones
        source = templates.brace_placeholders(source, self._defines)
        # `const N = {{ N }};` must not have its first N replaced as a macro.
        masked = templates.placeholder_names(source) & self._defines.keys()
        folders = [Path(path).parent, *self._folders]
        self._files[path] = filled = templates.fill_placeholders(source, self._defines, folders)
        self._macro_names.update(_MACRO.findall(filled.text))
        lines = []
        for line, _ in filled.lines():
            if not line.lstrip().startswith("#") or line.lstrip().startswith("#{"):
                line = _WORD.sub(lambda word: _MASK * (word[0] in masked) + word[0], line)
            elif branch := _ELSE_IF.match(line):
                test = {"def": "defined", "ndef": "!defined", None: ""}[branch[2]]
                line = f"{branch[1]}#elif {test} {branch[3]}"
            lines.append(_COMPARISON.sub(self._compare_words, line) if _CONDITION.match(line) else line)
        return "\n".join(lines) + "\n\n"

    def _compare_words(self, comparison: re.Match[str]) -> str:
        """To C, `f32` and `f16` are both 0, so `#if TYPE == f16` would always hold."""
        left, operator, right = comparison.groups()
        words = [self._defines.get(side, side.strip('"')) for side in (left, right)]
        texts = [word for word in words if isinstance(word, str) and word[:1].isalpha()]
        if len(texts) < 2 or not self._defines.keys() & {left, right} or self._macro_names & set(texts):
            return comparison[0]
        return str(int((texts[0] == texts[1]) == (operator == "==")))

    def _place(self, token: Any) -> Place:
        return self._files[token.source].place_at(token.lineno) if token.source in self._files else self._last

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        if not os.path.isfile(includepath):
            raise FileNotFoundError(includepath)
        if self.include_depth > _MAX_INCLUDE_DEPTH:
            raise error_at(self._last, "this file includes itself")
        return io.StringIO(self._prepare(Source.read(Path(includepath)), includepath))

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, curdir: str, includepath: str) -> None:
        raise missing_file(self._last, includepath, "include")

    def on_directive_handle(self, directive: Any, toks: Any, ifpassthru: bool, precedingtoks: Any) -> bool:
        self._last = self._place(directive)
        return True

    def on_directive_unknown(self, directive: Any, toks: Any, ifpassthru: bool, precedingtoks: Any) -> bool | None:
        if directive.value in ("import", "{"):
            return None
        if directive.value in ("define_import_path", "pragma", "warning"):
            return True
        words = "".join(token.value for token in toks)
        cause = f"#error {words}" if directive.value == "error" else f"unknown directive '#{directive.value}'"
        raise error_at(self._last, cause)

    def on_unknown_macro_in_expr(self, ident: str) -> int:
        return int(ident == "true")

    def on_error(self, file: str, line: int, msg: str) -> None:
        raise error_at(self._files[file].place_at(line) if file in self._files else self._last, msg)
