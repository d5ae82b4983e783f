"""Placeholders: `#{X}` and its other spellings, and `{{ x }}` with Jinja blocks."""

import functools
import math
import re
import traceback
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.lexer import Token, TokenStream
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from gpureport.errors import ShaderError
from gpureport.wgsl.preprocess.budget import CHARACTERS_PER_STEP, ExpansionBudget, OverLimitError, RunawayError
from gpureport.wgsl.preprocess.missing import missing_define, missing_file
from gpureport.wgsl.source import HASH_PLACEHOLDER, Source, as_wgsl, error_at
from gpureport.wgsl.syntax.tokens import blank_comments

# Plain WGSL can nest two blocks, but then they are empty or hold a semicolon or another block.
_REST_OF_EXPRESSION = r"(?!\s*\}\})[^{};]+\}\}"
_JINJA_TAG = re.compile(r"\{%(?:(?!\{%).)*?%\}|\{#\s(?:(?!\{#\s).)*?#\}|\{\{" + _REST_OF_EXPRESSION, re.DOTALL)
_BRACE_BEFORE_A_BLOCK = re.compile(r"\{(?=\{(?!" + _REST_OF_EXPRESSION + "))")
_OTHER_PLACEHOLDERS = re.compile(
    r"(?=[#{])(?:##(?P<fenced>\w+)##|(?<![#\w])#(?P<bare>\w+)|(?<![#${])\{(?P<plain>[^\W\d]\w*)\}(?!\}))"
)
_UNFILLED = re.compile(r"(?<![#\w])#(?!import\b)([^\W\d]\w*)")
_BEFORE_A_VALUE = (*"=([,<+-*/%&|^!~", "->", "return")
_MACRO_DEFINITION = re.compile(r"\s*#\s*define\b")
_STEPS_PER_TOKEN = 20
_STEPS_PER_LINE = 4
_LINE_MARK = re.compile("\x01([0-9]+):([0-9]+)\x02")

_MAX_INTEGER_BITS = 4096
_STEPS_PER_BLOCK = 10
_BLOCKS = (nodes.Template, nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block)
_COLLECTIONS = (list, tuple, set, KeysView, ValuesView, ItemsView)
# These filters and methods can do any amount of work in one call, so they pay before they run.
_PADDING = {"batch", "center", "expandtabs", "indent", "ljust", "rjust", "slice", "to_bytes", "tojson", "zfill"}
_FORMATTING = {"format", "format_map"}
_SUBSTITUTING = {"join", "replace", "translate"}
_QUADRATIC = {"striptags", "urlize", "wordwrap"}
_COSTLY = {*_PADDING, *_FORMATTING, *_SUBSTITUTING, *_QUADRATIC, "round", "sum"}


def brace_placeholders(source: Source, values: Mapping[str, object]) -> Source:
    """Respells `#X`, `##X##` and `{X}` as `#{X}`. In a macro's definition, `#` is C's operator."""

    def braced(match: re.Match[str]) -> str:
        if match["fenced"] or match["bare"] in values or (match["plain"] and _is_placeholder(match, values)):
            return f"#{{{match['fenced'] or match['bare'] or match['plain']}}}"
        return match[0]

    return Source.from_lines(
        (line if _MACRO_DEFINITION.match(line) else _OTHER_PLACEHOLDERS.sub(braced, line), origin)
        for line, origin in source.lines()
    )


def _is_placeholder(match: re.Match[str], values: Mapping[str, object]) -> bool:
    """`{X}` may also be a block that holds a macro, or a list of imports."""
    before = match.string[max(match.start() - 80, 0) : match.start()].rstrip()
    value = as_wgsl(values.get(match["plain"], ""))
    if ";" in value or before.endswith("::"):
        return False
    is_number = re.fullmatch(r"-?[0-9][\w.]*", value)
    return bool(is_number or before.endswith(_BEFORE_A_VALUE) or (value and before.endswith(":")))


def placeholder_names(source: Source) -> set[str]:
    tags = _JINJA_TAG.findall(source.text) + HASH_PLACEHOLDER.findall(source.text)
    return {word for tag in tags for word in re.findall(r"\w+", tag)}


def fill_placeholders(
    source: Source, defines: Mapping[str, object], folders: Sequence[Path], budget: ExpansionBudget
) -> Source:
    def fill(match: re.Match[str]) -> str:
        # One that is unknown may be in a branch that `#if` drops, so it is reported later.
        return as_wgsl(defines[match[1]]).replace("\n", " ") if match[1] in defines else match[0]

    if "{%" in source.text or _JINJA_TAG.search(source.text):
        source = _Renderer(source, folders, budget).render(defines)
    return Source(HASH_PLACEHOLDER.sub(fill, source.text), source.origins)


def refuse_unfilled(source: Source, defines: Mapping[str, object]) -> None:
    if match := HASH_PLACEHOLDER.search(source.text) or _UNFILLED.search(source.text):
        raise missing_define(source.place(match.start()), match[1], defines)


class _MarkLines(Extension):
    """Leaves each line's template and number in the output, since blocks drop and repeat lines."""

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        assert isinstance(self.environment, _MeteredEnvironment)
        for token in stream:
            self.environment.budget.spend(_STEPS_PER_TOKEN)
            if token.type == "data":
                lines = enumerate(token.value.split("\n"), token.lineno)
                marked = "\n".join(f"\x01{stream.filename}:{number}\x02{line}" for number, line in lines)
                token = token._replace(value=marked)
            yield token


class _Renderer(jinja2.BaseLoader):
    def __init__(self, main: Source, folders: Sequence[Path], budget: ExpansionBudget) -> None:
        self._budget = budget
        self._sources = [main]
        self._folders = folders

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        if template:
            paths = [folder / template for folder in self._folders if (folder / template).is_file()]
            if not paths:
                raise jinja2.TemplateNotFound(template)
            self._sources.append(blank_comments(Source.read(paths[0])))
            self._budget.allow_for(self._sources[-1])
            self._budget.spend(len(self._sources[-1].text))
        text = _BRACE_BEFORE_A_BLOCK.sub("{ ", self._sources[-1].text).replace("{#{", "{ #{")
        return text, str(len(self._sources) - 1), None

    def render(self, defines: Mapping[str, object]) -> Source:
        environment = _MeteredEnvironment(
            self._budget,
            loader=self,
            undefined=jinja2.StrictUndefined,
            finalize=as_wgsl,
            extensions=[_MarkLines, "jinja2.ext.loopcontrols"],
        )
        try:
            text = environment.get_template("").render(defines)
            self._budget.spend(text.count("\n") * _STEPS_PER_LINE)
        except ShaderError:
            raise
        except Exception as error:  # a template can raise whatever its expressions can
            raise self._located(error, defines) from None
        lines, origin = [], self._sources[0].origins[0]
        for line in text.split("\n"):
            if mark := _LINE_MARK.search(line):
                origin = self._sources[int(mark[1])].place_at(int(mark[2]))
            lines.append((_LINE_MARK.sub("", line), origin))
        return Source.from_lines(lines)

    def _located(self, error: Exception, defines: Mapping[str, object]) -> ShaderError:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.isdigit()]
        index, line = (int(frames[-1].filename), frames[-1].lineno or 1) if frames else (0, 1)
        place = self._sources[index].place_at(line)
        if isinstance(error, jinja2.TemplateNotFound):
            return missing_file(place, str(error.name), "include")
        if isinstance(error, OverLimitError):
            return RunawayError(f"in the template: {error}", place.location)
        if isinstance(error, RecursionError):
            return RunawayError("in the template: macros, includes or expressions nest too deeply", place.location)
        cause = getattr(error, "message", None) or str(error)
        if undefined := re.fullmatch(r"'(\w+)' is undefined", cause):
            return missing_define(place, undefined[1], defines)
        return error_at(place, f"in the template: {cause}")


class _MeteredEnvironment(SandboxedEnvironment):
    """Jinja's sandbox, with every loop, call and value charged to a budget."""

    intercepted_binops = frozenset({"*", "**", "%"})

    def __init__(self, budget: ExpansionBudget, **options: Any) -> None:
        super().__init__(optimized=False, **options)
        self.budget = budget
        del self.globals["lipsum"]  # random text, of any length
        for name in _COSTLY & self.filters.keys():
            self.filters[name] = self._prepaid(name, self.filters[name])
        # A filter that takes the context is never folded into a constant.
        self.filters["_spend"] = jinja2.pass_context(lambda _, steps: budget.spend(steps))
        self.filters["_weigh"] = jinja2.pass_context(lambda _, value: self._weighed(value))

    def _parse(self, source: str, name: str | None, filename: str | None) -> nodes.Template:
        template = super()._parse(source, name, filename)
        _Meter().visit(template)
        template.set_environment(self)
        return template

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" and isinstance(left, int) and isinstance(right, int):
            _refuse_long_integer((left.bit_length() - 1) * max(right, 0))
        elif operator == "%" and isinstance(left, str | bytes):
            self._pay_for("format", [left, right])
        elif operator == "*":
            for repeated, times in ((left, right), (right, left)):
                if isinstance(repeated, str | bytes | list | tuple) and isinstance(times, int):
                    per_step = CHARACTERS_PER_STEP if isinstance(repeated, str | bytes) else 1
                    self.budget.spend(len(repeated) * max(times, 0) // per_step)
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(callee, "__wrapped__", callee)  # the sandbox wraps str.format
        owner = getattr(method, "__self__", None)
        if isinstance(owner, str | bytes | int) and method.__name__ in _COSTLY:
            args = _listed(args)
            self._pay_for(method.__name__, [owner, *args, *kwargs.values()])
        length = len(owner) if isinstance(owner, str | list) else 0
        self.budget.spend(_STEPS_PER_BLOCK + length // CHARACTERS_PER_STEP)
        return self._weighed(super().call(context, callee, *args, **kwargs))

    def _prepaid(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def prepaid(*args: Any, **kwargs: Any) -> Any:
            args = _listed(args)
            self._pay_for(name, [*args[hasattr(function, "jinja_pass_arg") :], *kwargs.values()])
            return function(*args, **kwargs)

        return prepaid

    def _pay_for(self, name: str, values: list[Any]) -> None:
        """Charges an upper bound on the characters that a call makes from its subject and its arguments."""
        subject, *arguments = values
        parts = list(self._parts(values))
        texts = [len(str(value)) + 1 for value in values]
        widths = [abs(value) for value in arguments if isinstance(value, int)]
        if name in _FORMATTING:
            pattern = str(subject)
            widths = [int(digits[:20]) for digits in re.findall(r"[:%][^\d:%{}]{0,4}(\d+)", pattern)]
            widths += [int(digits[:20]) for digits in re.findall(r"[:%][^:%{}.]{0,24}\.(\d+)", pattern)]
            if re.search(r"%[^a-zA-Z%]{0,24}\*|:[^{}]{0,24}\{", pattern):  # a width that is an argument
                widths += [int(str(part)[:20].lstrip("-")) for part in parts if re.fullmatch(r"-?\d+", str(part))]
            size = (pattern.count("%") + pattern.count("{")) * (max(widths, default=0) + sum(texts[1:]))
        elif name in _PADDING:
            lines = 1 + len(parts) + sum(map(str(subject).count, "\n\r\t"))
            size = max(widths + texts[1:], default=0) * (CHARACTERS_PER_STEP if name in ("batch", "slice") else lines)
        elif name == "join":
            counts = [
                len(value) if isinstance(value, (str, bytes, range, dict, *_COLLECTIONS)) else 1 for value in values
            ]
            size = math.prod(sorted(counts)[-2:])
        elif name == "replace" and len(arguments) > 1 and isinstance(subject, str):
            size = max(subject.count(str(old)) for old in arguments) * max(texts[1:])
        elif name == "round":
            _refuse_long_integer(max(widths, default=0))
            size = 0
        elif name == "sum":
            size = len(parts) * sum(isinstance(part, list | tuple) for part in parts)
        else:
            size = texts[0] * max(texts if name in _QUADRATIC else texts[1:], default=1)
        self.budget.spend(size // CHARACTERS_PER_STEP)

    def _weighed(self, value: Any) -> Any:
        for _ in self._parts(value):
            pass
        return value

    def _parts(self, value: Any) -> Iterator[Any]:
        """Charges for a value and all that it holds, since printing or comparing it visits as much."""
        waiting = [value]
        while waiting:
            yield (part := waiting.pop())
            if isinstance(part, str | bytes):
                self.budget.spend(len(part) // CHARACTERS_PER_STEP)
            elif isinstance(part, int):
                _refuse_long_integer(part.bit_length())
            elif isinstance(part, range):
                self.budget.spend(len(part))
            elif isinstance(part, Namespace):
                waiting.append(part._Namespace__attrs)
            elif isinstance(part, dict):
                waiting.append(part.items())
            elif isinstance(part, _COLLECTIONS):
                self.budget.spend(len(part))
                waiting += part


def _listed(values: Iterable[Any]) -> tuple[Any, ...]:
    """Filters such as `map` give iterators, which have no size. `loop` is one too, but must not be used up."""
    return tuple(
        list(value) if isinstance(value, Iterator) and not hasattr(value, "index0") else value for value in values
    )


def _refuse_long_integer(bits: int) -> None:
    if bits > _MAX_INTEGER_BITS:
        raise OverLimitError(f"a number is over the limit of {_MAX_INTEGER_BITS:,} bits")


class _Meter(NodeTransformer):
    """Makes each block pay for its size whenever it runs, and each expression for its value."""

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        if isinstance(node, _BLOCKS):
            inside = list(node.find_all(nodes.Node))
            text = sum(len(part.data) for part in inside if isinstance(part, nodes.TemplateData))
            steps = _STEPS_PER_BLOCK + len(inside) + text // CHARACTERS_PER_STEP
        self.generic_visit(node)
        if isinstance(node, _BLOCKS):
            line = node.lineno or 1
            node.body.insert(0, nodes.ExprStmt(_filtered(nodes.Const(steps, lineno=line), "_spend"), lineno=line))
        if isinstance(node, nodes.For) and node.test:
            steps = 1 + len(list(node.test.find_all(nodes.Node)))
            node.test = nodes.Or(_filtered(nodes.Const(steps, lineno=line), "_spend"), node.test, lineno=line)
        if isinstance(node, nodes.Getitem | nodes.Getattr) or (
            isinstance(node, nodes.Filter) and node.name == "length"
        ):
            # Looking into a table costs the same whatever its size.
            looked_into = node.node
            if isinstance(looked_into, nodes.Filter) and isinstance(looked_into.node, nodes.Name):
                node.node = looked_into.node if looked_into.name == "_weigh" else looked_into
        return _filtered(node, "_weigh") if isinstance(node, nodes.Expr) and _has_weight(node) else node


def _has_weight(node: nodes.Expr) -> bool:
    if isinstance(node, nodes.Name | nodes.Tuple):
        return node.ctx == "load"
    if isinstance(node, nodes.Filter):
        return _has_subject(node)
    if isinstance(node, nodes.Const):
        return isinstance(node.value, str) and len(node.value) >= CHARACTERS_PER_STEP
    return isinstance(node, nodes.BinExpr | nodes.Concat | nodes.List | nodes.Dict | nodes.Getitem | nodes.Getattr)


def _has_subject(node: nodes.Filter) -> bool:
    """The filters of a `{% filter %}` block have none."""
    return _has_subject(node.node) if isinstance(node.node, nodes.Filter) else node.node is not None


def _filtered(node: nodes.Expr, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)
