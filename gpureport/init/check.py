"""Drafts the keys that drive one kernel. A value is guessed only where the kernel leaves one likely answer."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gpureport.config.expressions.syntax import CONSTANTS
from gpureport.config.reading import UNFINISHED
from gpureport.engines.interface import SAMPLES
from gpureport.init.lines import Entry
from gpureport.init.roles import Role, roles_of
from gpureport.numerics.textures.formats import FORMATS
from gpureport.plan.buffers import OTHER_FIELDS, Region, data_regions, regions_of
from gpureport.records import replace
from gpureport.wgsl import types
from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import on_one_line
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.syntax.tokens import blank_comments
from gpureport.wgsl.types import DataType, StructType, runtime_array, scalars_in

_SIZE = re.compile(
    r"[mnk]|(num_?|n_?)?(rows|cols|columns|elements|elems|items)|width|height|depth|len|length|count|size|numel|ne",
    re.IGNORECASE,
)
_ONE_OF_SEVERAL_AXES = re.compile(r"rows|col|width|height|depth", re.IGNORECASE)
_PADDING = re.compile(r"_pad\w*|_?(pad|padding|unused|reserved)_?\d+|_unused|_\d+", re.IGNORECASE)
_USUAL_FORMATS = {"u32": "r32uint", "i32": "r32sint"}
_FEW_LAYERS = 3
_COMPARISONS = ("<", "<=", ">", ">=")


class CheckDraft:
    def __init__(self, kernel: Kernel, knows_workgroup_size: bool) -> None:
        self._kernel = kernel
        self._knows_workgroup_size = knows_workgroup_size
        self._roles = roles_of(kernel)
        self._text = blank_comments(kernel.module.source).text
        # A kernel that takes .xyz has a point or a colour in each vec4. In any other, they are just four neighbours.
        has_records = re.search(r"\.\s*(xyz|rgb)\b", self._text)
        self._vectorised = [] if has_records else [role for role in self._roles if _holds_vec4s(role.variable.type)]
        self._sizes: dict[str, None] = {}
        self._params = [entry for role in self._roles for entry in self._params_of(role)]
        if not (self._sizes or kernel.textures) and any(runtime_array(role.variable.type) for role in self._roles):
            self._size_variable("n")
        self._textures = _TextureDraft(kernel, self._sizes_on_axes(), self._side_variable)
        self._grid = self._textures.grid
        if self._vectorised and self._length and not self._counts_scalars():
            self._params = [self._in_vectors(entry) for entry in self._params]

    def entries(self) -> list[Entry]:
        kernel = self._kernel
        inputs = [self._input(role) for role in self._roles if role.is_read and not role.is_param]
        outputs = [self._output(role) for role in self._roles if role.is_written]
        expect = [self._expectation(role) for role in self._roles if role.is_written]
        sizes = "{multiple_of: 4}" if self._vectorised and self._length else "auto"
        shapes = ", ".join(f"{name}: {sizes}" for name in self._sizes)
        return [
            Entry("requires", f"[{', '.join(sorted(kernel.features))}]" if kernel.features else ""),
            Entry("overrides", list(self._overrides())),
            Entry("shapes", shapes and f"{{{shapes}}}", "awkward sizes; or list your own"),
            Entry("inputs", inputs, "each a shape, or {shape, range, dtype, layout}"),
            Entry("samplers", self._textures.samplers()),
            Entry("params", self._params),
            self._dispatch(),
            Entry("outputs", outputs) if outputs else Entry("outputs", UNFINISHED, "this entry point writes nothing"),
            Entry("expect", expect, "NumPy-style expressions of the inputs, to check the values too", True),
        ]

    def _sizes_on_axes(self) -> list[str]:
        """For a kernel with one invocation for each cell of a grid: the size of each axis, from x on."""
        by_axis = _sizes_by_axis(self._kernel)
        names = [by_axis.get(axis, "") for axis in range(len(by_axis))]
        return names if len(names) > 1 and sorted(names) == sorted(self._sizes) else []

    @property
    def _length(self) -> str | None:
        """The likely length of every buffer, where nothing hints at a second axis."""
        if len(self._sizes) != 1 or self._kernel.textures or self._uses_other_axes():
            return None
        (name,) = self._sizes
        return None if _ONE_OF_SEVERAL_AXES.search(name) else name

    @property
    def _items(self) -> str | None:
        """How many items each buffer has, which for vec4s is a quarter of the length."""
        return self._length and (f"{self._length} // 4" if self._vectorised else self._length)

    def _counts_scalars(self) -> bool:
        """Whether the kernel divides its size by four itself, or compares it with four times an index."""
        size = rf"\b{re.escape((self._length or '').rstrip('_'))}\b"
        return bool(
            re.search(rf"{size}[\s\d+u)]*(/\s*4|>>\s*2)[ui]?\b", self._text)
            or re.search(rf"(\*\s*4[ui]?\b|\b4[ui]?\s*\*|<<\s*2[ui]?\b)[^;{{]*[<>]=?[\s\w.]*{size}", self._text)
        )

    def _in_vectors(self, entry: Entry) -> Entry:
        if not isinstance(entry.value, str):
            return replace(entry, value=[self._in_vectors(field) for field in entry.value])
        return Entry(entry.key, str(self._items), "a guess: it counts vec4s") if entry.value == self._length else entry

    def _size_variable(self, name: str) -> str:
        while name in CONSTANTS or any(role.variable.name == name and not role.is_param for role in self._roles):
            name += "_"
        self._sizes[name] = None
        return name

    def _side_variable(self, letter: str) -> str:
        """For a side of the textures: a param that is named for it, or else a new one."""
        word = {"w": "width", "h": "height", "d": "depth"}[letter]
        return next((name for name in self._sizes if name.lower() == word), None) or self._size_variable(letter)

    def _params_of(self, role: Role) -> Iterator[Entry]:
        name, type_ = role.variable.name, role.variable.type
        if role.is_param:
            yield self._param(name, type_)
        elif isinstance(type_, StructType) and runtime_array(type_) and role.is_read and not role.is_written:
            yield self._struct(name, type_.members[:-1])

    def _struct(self, name: str, members: Sequence[types.Member]) -> Entry:
        fields = [self._param(member.name, member.type) for member in members]
        plain = (each for each in fields if isinstance(each.value, str) and each.value not in self._sizes)
        if spare := [each.key for each in plain if not self._mentions(each.key)]:
            rest = Entry(OTHER_FIELDS, "0", f"what the shader never reads: {', '.join(spare)}")
            return Entry(name, [*(each for each in fields if each.key not in spare), rest])
        is_long = sum(each.value == UNFINISHED for each in fields) > 1
        return Entry(name, fields, f'"{OTHER_FIELDS}": 0 stands for any fields that you leave out' if is_long else "")

    def _mentions(self, field: str) -> bool:
        return bool(re.search(rf"\.\s*{re.escape(field)}\b", self._text))

    def _param(self, name: str, type_: DataType) -> Entry:
        if isinstance(type_, StructType):
            return self._struct(name, type_.members)
        if _PADDING.fullmatch(name):
            return Entry(name, "0")
        if type_ in (types.ScalarType("u32"), types.ScalarType("i32")) and _SIZE.fullmatch(name):
            return Entry(name, self._size_variable(name))
        if (guess := _float_guess(name, type_)) is not None:
            return Entry(name, guess, f"{type_}; a guess")
        return Entry(name, UNFINISHED, str(type_))

    def _overrides(self) -> Iterator[Entry]:
        kernel, source = self._kernel, self._kernel.module.source
        used = {*kernel.names, *kernel.module.mentions[kernel.entry.name]}
        for name, declaration in kernel.module.declared("override").items():
            if not declaration.initializer:
                yield Entry(name, UNFINISHED, f"{on_one_line(source, declaration.type)}, with no default")
            elif name in used:
                default = on_one_line(source, declaration.initializer)
                if literal := re.fullmatch(r"(true|false)|(-?[0-9]+(?:\.[0-9]*)?(?:e-?[0-9]+)?)[uifh]?", default):
                    yield Entry(name, literal[1] or literal[2], "the shader's default")

    def _shape(self, region: Region, rest: tuple[int, ...]) -> str:
        growing = self._grid[::-1] or [self._items or UNFINISHED]
        first = growing if region.grows else [str(size) for size in region.shape[:1]]
        return f"[{', '.join([*first, *map(str, rest)])}]"

    def _output(self, role: Role) -> Entry:
        variable, regions = role.variable, data_regions(role.variable.type)
        if role.is_read:
            type_ = variable.kind if isinstance(variable, tree.Handle) else variable.type
            return Entry(variable.name, "null", f"{type_}; read too, so updated in place")
        if len(regions) == 1 and regions[0].grows and (length := _fixed_length(self._kernel, variable)):
            return Entry(variable.name, str([length, *regions[0].shape[1:]]), str(variable.type))
        return self._input(role)

    def _input(self, role: Role) -> Entry:
        name, type_ = role.variable.name, role.variable.type
        if isinstance(role.variable, tree.Handle):
            return self._textures.entry(role.variable)
        regions = data_regions(type_)
        if len(regions) > 1 and isinstance(type_, StructType) and not runtime_array(type_):
            shape = "[]"
        elif role in self._vectorised and not self._grid:
            note = "its length is a guess" if self._length else "give the logical shape"
            return Entry(name, f"[{self._length or UNFINISHED}]", f"{type_}, counted in scalars; {note}")
        else:
            shape = self._shape(regions[0], regions[0].shape[1:] if len(regions) == 1 else ())
        comment = str(type_) + ("; its length is a guess" if regions[0].grows and (self._length or self._grid) else "")
        if role.is_read and role.is_written and all(scalar.atomic for scalar in scalars_in(type_)):
            length = f"[{_fixed_length(self._kernel, role.variable) or UNFINISHED}]" if regions[0].grows else shape
            return Entry(name, f"{{shape: {length}, fill: 0}}", str(type_))
        return Entry(name, shape, comment)

    def _expectation(self, role: Role) -> Entry:
        name, type_ = role.variable.name, role.variable.type
        if len(regions := regions_of(type_)) == 1:
            return Entry(name, "...")
        return Entry(name, [Entry(region.path, "...") for region in regions])

    def _dispatch(self) -> Entry:
        kernel = self._kernel
        if not self._knows_workgroup_size:
            return Entry("dispatch", f"[{UNFINISHED}]", "one to three workgroup counts")
        x, y, z = kernel.workgroup_size
        if not kernel.builtins.keys() & {"global_invocation_id", "workgroup_id"}:
            return Entry("dispatch", "[1]", "the kernel cannot tell its workgroups apart")
        if self._grid and not (kernel.textures and "global_invocation_id" not in kernel.builtins):
            counts = (f"cdiv({name}, {size})" for name, size in zip(self._grid, kernel.workgroup_size, strict=False))
            return Entry("dispatch", f"[{', '.join(counts)}]", "a guess: one invocation for each element")
        if self._length and "workgroup_id" not in kernel.builtins:
            return Entry("dispatch", f"[cdiv({self._items}, {x})]", "a guess: one invocation for each element")
        return Entry("dispatch", f"[{UNFINISHED}]", f"one to three counts of workgroups of {x}x{y}x{z}")

    def _uses_other_axes(self) -> bool:
        kernel = self._kernel
        parts = (term for term in kernel.terms if isinstance(term, tree.Index | tree.Swizzle))
        ids = (term for term in parts if _is_builtin_value(term.operands[0]))
        return kernel.invocations != kernel.workgroup_size[0] or any(
            isinstance(term, tree.Swizzle) or not isinstance(index := term.operands[1], tree.Constant) or index.value[0]
            for term in ids
        )


def _float_guess(name: str, type_: DataType) -> str | None:
    """A float sets no size, so any will let the check run. An integer may be a stride or a count."""
    if isinstance(type_, types.MatrixType):
        return str(np.eye(type_.count, type_.element.count, dtype=int).tolist())
    is_plain = isinstance(type_, types.ScalarType | types.VectorType)
    if not (is_plain and all(each.name[0] == "f" for each in scalars_in(type_))):
        return None
    value = "0.001" if name.lower().startswith("eps") else "0.5"
    return f"[{', '.join([value] * type_.count)}]" if isinstance(type_, types.VectorType) else value


def _holds_vec4s(type_: DataType) -> bool:
    regions = data_regions(type_)
    return len(regions) == 1 and regions[0].grows and regions[0].shape[1:] == (4,)


def _is_builtin_value(term: tree.Term) -> bool:
    root = term.operands[0] if isinstance(term, tree.Field) else term
    named = _named(root)
    return named is not None and named.syntax.keyword == "parameter" and term.type == types.VectorType(types.U32, 3)


def _named(term: tree.Term) -> tree.Named | None:
    return term.target if isinstance(term, tree.Use) and isinstance(term.target, tree.Named) else None


class _TextureDraft:
    """A kernel's textures and samplers. All are taken to have one size, which is that of the dispatch."""

    def __init__(self, kernel: Kernel, grid: list[str], new_size: Callable[[str], str]) -> None:
        """`grid` has the sizes that the params give the dispatch's axes, from x on. `new_size` adds a variable."""
        self._kernel = kernel
        kinds = [handle.kind for handle in kernel.textures]
        count = max((kind.dimensions for kind in kinds), default=0)
        self._sides = [*grid, *map(new_size, "whd"[len(grid) : count])]
        written = [each.kind for each in kernel.textures if each.writable] or kinds
        self.grid = grid or (self._axes(written[0]) if written else [])

    def _axes(self, kind: types.HandleType) -> list[str]:
        """From x on, without the channels."""
        if kind.is_cube:
            return [self._sides[0], self._sides[0], str(12 if kind.is_array else 6)]
        sides = self._sides[: kind.dimensions]
        if kind.is_multisampled:
            return [*sides, str(SAMPLES)]
        return [*sides, str(_FEW_LAYERS)] if kind.is_array else sides

    def entry(self, handle: tree.Handle) -> Entry:
        kind = handle.kind
        name = kind.format or ("depth32float" if kind.is_depth else _USUAL_FORMATS.get(kind.texel.name, "rgba8unorm"))
        channels = str(FORMATS[name].channels) if name in FORMATS else UNFINISHED
        axes = self._axes(kind)[::-1]
        shape = f"[{', '.join(axes if channels == '1' else [*axes, channels])}]"
        if kind.format:
            return Entry(handle.name, shape, f"{kind}<{name}>; its size is a guess")
        return Entry(handle.name, f"{{shape: {shape}, format: {name}}}", f"{kind}; its size and format are guesses")

    def samplers(self) -> list[Entry]:
        return [self._sampler(handle) for handle in self._kernel.handles if handle.kind.is_sampler]

    def _sampler(self, handle: tree.Handle) -> Entry:
        if handle.kind.name == "sampler_comparison":
            return Entry(handle.name, "{compare: less}", "a guess")
        kinds = [each.texture.kind for each in self._kernel.sampled if each.sampler is handle]
        is_filterable = all(kind.texel.name == "f32" and not kind.is_depth for kind in kinds)
        is_linear = is_filterable and not any(word in handle.name.lower() for word in ("nearest", "point"))
        address = "repeat" if any(word in handle.name.lower() for word in ("repeat", "wrap")) else "clamp-to-edge"
        return Entry(handle.name, f"{{filter: {'linear' if is_linear else 'nearest'}, address: {address}}}", "a guess")


def _sizes_by_axis(kernel: Kernel) -> dict[int, str]:
    """As in `if id.y >= params.height`: the axis, and the name of the param or field."""
    values = {each.target: each.value for each in kernel.statements if isinstance(each, tree.Declare) and each.value}

    def plain(term: tree.Term) -> tree.Term:
        while True:
            if (named := _named(term)) and named in values:
                term = values[named]
            elif isinstance(term, tree.Load) or (isinstance(term, tree.Operation) and term.name == "convert"):
                term = term.operands[0]
            else:
                return term

    def axis_of(term: tree.Term) -> int | None:
        if not (isinstance(term, tree.Index) and isinstance(position := term.operands[1], tree.Constant)):
            return None
        axis, whole = int(position.value[0]), plain(term.operands[0])
        if isinstance(whole, tree.Swizzle):
            axis, whole = whole.components[axis], plain(whole.operands[0])
        return axis if (named := _named(whole)) and named.syntax is global_id else None

    global_id, found = kernel.builtins.get("global_invocation_id"), dict[int, str]()
    for comparison in kernel.calls(*_COMPARISONS):
        left, right = map(plain, comparison.operands)
        for index, size in ((left, right), (right, left)):
            if (axis := axis_of(index)) is not None and (name := _name_of(size)):
                found.setdefault(axis, name)
    return found


def _name_of(term: tree.Term) -> str | None:
    if isinstance(term, tree.Field) and isinstance(struct := tree.stored_type(term.operands[0]), StructType):
        return struct.members[term.position].name
    return term.target.name if isinstance(term, tree.Use) and isinstance(term.target, tree.Variable) else None


def _fixed_length(kernel: Kernel, variable: tree.Variable) -> int | None:
    """Of an array that is written only at constant indexes, as a total is."""
    indexes = []
    for access in kernel.accesses(variable):
        if access.writes:
            steps = route_to(access.reference).steps
            index = next((step.operands[1] for step in steps if isinstance(step, tree.Index)), None)
            if not isinstance(index, tree.Constant):
                return None
            indexes.append(int(index.value[0]))
    return max(indexes) + 1 if indexes else None
