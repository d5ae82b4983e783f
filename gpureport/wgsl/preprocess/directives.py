"""C-style directives, through pcpp. `#import` lines pass through for the next step."""

import io
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pcpp
from pcpp.evaluator import Value
from pcpp.parser import default_lexer

from gpureport.places import Place
from gpureport.wgsl.preprocess import templates
from gpureport.wgsl.preprocess.budget import CHARACTERS_PER_STEP, ExpansionBudget, OverLimitError, RunawayError, Variant
from gpureport.wgsl.preprocess.missing import missing_file
from gpureport.wgsl.source import DEFINED_MACRO, HASH_PLACEHOLDER, Source, as_wgsl, error_at
from gpureport.wgsl.syntax.tokens import blank_comments

_MAX_MACRO_DEPTH = 150
_MAX_SHIFT = 4096
_STEPS_PER_FILE = 500
_STEPS_PER_TOKEN = 3
_STEPS_PER_EXPANSION = 20
_COPIES_PER_STEP = 256
_lexer = cache(default_lexer)

_MASK = "gpureport_masked_"
_MAX_INCLUDE_DEPTH = 50
_ELSE_IF = re.compile(r"^(\s*)#\s*(?:else\s+if|elif)(n?def)?\b(.*)")
_CONDITION = re.compile(r"\s*#\s*(?:el)?if\b")
_COMPARISON = re.compile(r'("[^"]*"|\b\w++)\s*+([=!]=)\s*+("[^"]*"|\w+)')
_DECLARED = re.compile(r"\b(?:const|override|let|var|alias)\s+(\w+)")
_WORD = re.compile(r"\b[^\W\d]\w*")

_END_OF_NUMBER = re.compile(r"[fhi]|[eEpP][0-9]*[fh]?")  # a suffix or an exponent
_Line = tuple[str, Place]

# With these, a line can mean something to pcpp that does not show in its own words.
_FAR_REACHING = re.compile(r"#\s*include\b|#\s*define\s+\w+\(|\\\s*$|\b__[A-Z]+__\b", re.MULTILINE)
_NAME = re.compile(r"[^\W\d]\w*")  # unlike _WORD, also right after a digit, where pcpp starts a word


def expand_directives(
    source: Source, variant: Variant, folder: Path, inherited: Mapping[str, str], replaces_words: bool = True
) -> tuple[Source, dict[str, str]]:
    """Also gives the values that the file itself defines. `folder` is searched before the variant's.

    Those `inherited` serve conditions and placeholders only, unless this file or its includes define them. Without
    `replaces_words`, that holds for the variant's defines too.
    """
    own_names = set(DEFINED_MACRO.findall(blank_comments(source).text)) if inherited else set()
    while True:
        inherited = {name: value for name, value in inherited.items() if name not in own_names}
        preprocessor = _Preprocessor(variant, folder, inherited, replaces_words)
        expanded, own = preprocessor.expand(source)
        if (own_names := preprocessor.own_macros).isdisjoint(inherited):  # an include shows its own only now
            templates.refuse_unfilled(expanded, variant.defines)
            return expanded, own


class _MeteredPreprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    """pcpp, with every line and expansion charged to a budget."""

    def __init__(self, budget: ExpansionBudget) -> None:
        super().__init__(_lexer().clone())
        self.budget = budget
        self._read = ("", 1)
        self._expanding = ""
        self._depth = 0
        self._copies = 1  # that the macro at work will make of an argument
        for rule in self.evaluator.parser.productions:
            if "CPP_LSHIFT" in rule.str:
                rule.callable = partial(_shift_left, rule.callable)

    def group_lines(self, text: str, file: str) -> Iterator[list[Any]]:
        for number, line in enumerate(text.split("\n"), 1):
            if quotes := line.count('"') + line.count("'"):  # from each, the lexer may search to the end of the line
                self._read = file, number
                self.budget.spend(quotes * len(line) // CHARACTERS_PER_STEP)
        for tokens in super().group_lines(text, file):
            self._read = file, tokens[0].lineno
            self.budget.spend(_STEPS_PER_TOKEN * len(tokens))
            yield tokens

    def expand_macros(self, tokens: list[Any], expanding_from: Sequence[str] = ()) -> list[Any]:
        if not self._depth and tokens:
            self._expanding = tokens[0].source
        if self._depth > _MAX_MACRO_DEPTH:
            raise OverLimitError(f"macros nest over the limit of {_MAX_MACRO_DEPTH} deep")
        self.budget.spend(_STEPS_PER_EXPANSION + len(tokens) * (_STEPS_PER_TOKEN if self._depth else 0))
        copies, self._copies, self._depth = self._copies, 1, self._depth + 1
        expanded: list[Any] = super().expand_macros(tokens, list(expanding_from))
        self.budget.spend(copies * _size(expanded))
        self._copies, self._depth = copies, self._depth - 1
        return expanded

    def macro_expand_args(self, macro: Any, args: list[list[Any]]) -> Any:
        uses = Counter([index for _, index, _ in macro.patch] + [index for index, _ in macro.str_patch])
        self.budget.spend(sum(times * _size(args[index]) for index, times in uses.items()))
        self._copies = max(uses.values(), default=1)
        replacement = super().macro_expand_args(macro, args)
        self._copies = 1
        return replacement

    def collect_args(self, tokenlist: list[Any], ignore_errors: bool = False) -> Any:
        self.budget.spend(len(tokenlist) // _COPIES_PER_STEP)  # pcpp has copied all that follows the macro
        return super().collect_args(tokenlist, ignore_errors)


def _size(tokens: list[Any]) -> int:
    return len(tokens) + sum(len(token.value) for token in tokens) // CHARACTERS_PER_STEP


def _shift_left(shift: Callable[[Any], None], operands: Any) -> None:
    """pcpp shifts first and cuts to 64 bits afterwards."""
    if 0 <= int(operands[3]) <= _MAX_SHIFT:
        shift(operands)
    else:
        operands[0] = Value(0, exception=OverflowError(f"a shift must be by 0 to {_MAX_SHIFT:,} bits"))


def _masked(line: str, names: set[str]) -> str:
    return _WORD.sub(lambda word: _MASK + word[0] if word[0] in names else word[0], line)


def _with_numbers_kept(tokens: list[Any]) -> list[Any]:
    """To pcpp, the `h` of `1.0h` is a word, which a macro or a parameter of that name would replace."""
    is_in_number = False
    for token in tokens:
        if is_in_number and _END_OF_NUMBER.fullmatch(token.value):
            token.value = _MASK + token.value
        is_in_number = token.type == "CPP_INTEGER" or (is_in_number and token.value == ".")
    return tokens


class _Preprocessor(_MeteredPreprocessor):
    def __init__(self, variant: Variant, folder: Path, inherited: Mapping[str, str], replaces_words: bool) -> None:
        super().__init__(variant.budget)
        self._defines = defines = variant.defines
        self._always_masked = set() if replaces_words else set(defines)
        self._inert_runs: dict[str, list[_Line]] = {}  # by the word that stands in for each
        self._inherited = inherited
        self._folders = [folder, *variant.include]
        self._files: dict[str, Source] = {}
        self.own_macros: set[str] = set()
        self._fixed = {name: value for name, value in defines.items() if not isinstance(value, list | dict)}
        for path in self._folders:
            self.add_path(str(path))
        self.rewrite_paths: list[Any] = []
        # As in C, false leaves a name undefined, so that sweeping [false, true] reaches both sides of an #ifdef.
        for name, value in {**inherited, **self._fixed}.items():
            if value is not False:
                self.define(f"{name} {' '.join(as_wgsl(value).split())}")

    def expand(self, source: Source) -> tuple[Source, dict[str, str]]:
        path = os.path.abspath(source.origins[0].file)
        self._last = source.origins[0]
        try:
            self.parse(self._prepare(source, path), path)
            lines = (each for line in self._lines(source.origins[-1]) for each in self._inert_runs.get(line[0], [line]))
            # naga_oil lets a placeholder come before its #define.
            expanded = Source.from_lines((self._with_macros_filled(text), place) for text, place in lines)
            own = [name for name, macro in self.macros.items() if macro.source == path and macro.arglist is None]
            return expanded, {name: self._value_of(name) for name in own}
        except OverLimitError as error:
            raise RunawayError(str(error), self._place_at_work()) from None
        except RecursionError:
            raise RunawayError("macros nest too deeply", self._place_at_work()) from None
        except (AttributeError, IndexError):
            raise error_at(self._last, "this directive is incomplete or malformed") from None

    def group_lines(self, text: str, file: str) -> Iterator[list[Any]]:
        return map(_with_numbers_kept, super().group_lines(text, file))

    def tokenize(self, text: str) -> list[Any]:
        return _with_numbers_kept(super().tokenize(text))

    def _lines(self, end: Place) -> list[tuple[str, Place]]:
        lines: list[tuple[str, Place]] = []
        words: list[str] = []
        for token in iter(self.token, None):
            if token.value != "\n":
                is_fused = token.value == "-" and words[-1:] == ["-"]  # `a-X` with X negative is no decrement
                words.append(" -" if is_fused else self._unmasked(token.value))
            else:
                text = self._with_macros_filled("".join(words).replace("\n", " "))
                lines.append((text, self._place(token.source, token.lineno)))
                words = []
        return [*lines, ("".join(words), end)]

    def _with_macros_filled(self, line: str) -> str:
        return HASH_PLACEHOLDER.sub(lambda it: self._value_of(it[1]) if it[1] in self.macros else it[0], line)

    def _value_of(self, name: str) -> str:
        """To naga_oil, a name that is defined with no value is true."""
        return "".join(self._unmasked(token.value) for token in self.expand_macros(self.tokenize(name))) or "true"

    def _unmasked(self, word: str) -> str:
        return "false" if self._defines.get(word) is False else word.removeprefix(_MASK)

    def _prepare(self, source: Source, path: str) -> str:
        self.budget.allow_for(source)
        self.budget.spend(_STEPS_PER_FILE + len(source.text) // 4)
        source = blank_comments(source)  # pcpp would misread nested ones
        self.own_macros.update(DEFINED_MACRO.findall(source.text))
        known = {**dict.fromkeys(self.own_macros, ""), **self._inherited, **self._defines}
        source = templates.brace_placeholders(source, known)
        folders = [Path(path).parent, *self._folders]
        filled = templates.fill_placeholders(source, self._defines, folders, self.budget)
        self.own_macros.update(DEFINED_MACRO.findall(filled.text))
        # `const N = {{ N }};` must not have its first N replaced as a macro.
        masked = templates.placeholder_names(source) & {*self._defines, *self.own_macros}
        masked -= self.own_macros - set(_DECLARED.findall(filled.text))
        masked |= (self._inherited.keys() - self.own_macros) | self._always_masked
        # In an included file, any word may be a macro of the file that includes it.
        if not (self._files or _FAR_REACHING.search(filled.text)):
            filled = self._without_inert_runs(filled, {*self._defines, *self.own_macros} - masked)
        self._files[path] = filled
        return "\n".join(self._prepare_line(line, masked) for line in filled.text.split("\n")) + "\n\n"

    def _without_inert_runs(self, source: Source, macros: Set[str]) -> Source:
        """With one word for each run of lines that has no directive or macro, since pcpp is slow to pass them on."""
        lines: list[_Line] = []
        runs = groupby(source.lines(), lambda it: "#" not in it[0] and macros.isdisjoint(_NAME.findall(it[0])))
        for is_inert, run in runs:
            if is_inert:
                self._inert_runs[stand_in := f"gpureport_run_{len(lines)}"] = listed = list(run)
                lines.append((stand_in, listed[0][1]))
            else:
                lines += run
        return Source.from_lines(lines)

    def _prepare_line(self, line: str, masked: set[str]) -> str:
        if "#" not in line:
            return _masked(line, masked)
        if branch := _ELSE_IF.match(line):
            test = {"def": "defined", "ndef": "!defined", None: ""}[branch[2]]
            line = f"{branch[1]}#elif {test} {branch[3]}"
        if _CONDITION.match(line):
            line = HASH_PLACEHOLDER.sub(lambda it: it[1] if self._is_macro(it[1]) else it[0], line)
            return _COMPARISON.sub(self._compare_words, line)
        line = HASH_PLACEHOLDER.sub(rf"#{{{_MASK}\1}}", line)
        if line.lstrip().startswith("#{"):
            line = line.replace("#", f"{_MASK}#", 1)  # so that it is no directive
        if not line.lstrip().startswith("#"):
            return _masked(line, masked)
        return _masked(line, self._inherited.keys() - self.own_macros) if DEFINED_MACRO.match(line) else line

    def _is_macro(self, name: str) -> bool:
        return name in self._defines or name in self._inherited or name in self.own_macros

    def evalexpr(self, tokens: list[Any]) -> Any:
        """In a condition, a name that is defined with no value is true."""
        macros = [self.macros[name] for name in {token.value for token in tokens} if name in self.macros]
        empty = [macro for macro in macros if not macro.value and macro.arglist is None]
        for macro in empty:
            macro.value = self.tokenize("true")
        result = super().evalexpr(tokens)
        for macro in empty:
            macro.value = []
        return result

    def _compare_words(self, comparison: re.Match[str]) -> str:
        """To C, `f32` and `f16` are both 0, so `#if TYPE == f16` would always hold."""
        left, operator, right = comparison.groups()
        words = [self._defines.get(side, side.strip('"')) for side in (left, right)]
        texts = [word for word in words if isinstance(word, str) and word[:1].isalpha()]
        if len(texts) < 2 or not self._defines.keys() & {left, right} or any(map(self._is_macro, texts)):
            return comparison[0]
        return str(int((texts[0] == texts[1]) == (operator == "==")))

    def _place(self, file: str, line: int) -> Place:
        return self._files[file].place_at(line) if file in self._files else self._last

    def _place_at_work(self) -> Place:
        """That of the outermost macro that is being expanded, or else of the line last read."""
        is_expanding = self._depth and self._expanding and self.linemacro
        file, line = (self._expanding, self.linemacro) if is_expanding else self._read
        return self._place(file, line).location

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        if not os.path.isfile(includepath):
            raise FileNotFoundError(includepath)
        if self.include_depth > _MAX_INCLUDE_DEPTH:
            cause = "this file includes itself, or " if includepath in self._files else ""
            raise RunawayError(f"{cause}includes nest over the limit of {_MAX_INCLUDE_DEPTH} deep", self._last.location)
        return io.StringIO(self._prepare(Source.read(Path(includepath)), includepath))

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, curdir: str, includepath: str) -> None:
        raise missing_file(self._last, includepath, "include")

    def on_directive_handle(self, directive: Any, toks: Any, ifpassthru: bool, precedingtoks: Any) -> bool:
        self._last = self._place(directive.source, directive.lineno)
        if directive.value in ("define", "undef") and toks and toks[0].value in self._fixed:
            raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)  # the config wins
        return True

    def on_directive_unknown(self, directive: Any, toks: Any, ifpassthru: bool, precedingtoks: Any) -> bool | None:
        if directive.value == "import":
            return None
        if directive.value in ("define_import_path", "pragma", "warning"):
            return True
        words = "".join(token.value.removeprefix(_MASK) for token in toks)
        cause = f"#error {words}" if directive.value == "error" else f"unknown directive '#{directive.value}'"
        raise error_at(self._last, cause)

    def on_unknown_macro_in_expr(self, ident: str) -> int:
        return int(ident == "true")

    def on_error(self, file: str, line: int, msg: str) -> None:
        raise error_at(self._place(file, line), msg.replace(_MASK, ""))
