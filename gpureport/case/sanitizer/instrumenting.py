"""Rewrites a kernel to watch itself: it tests each of its indexes, and notes who writes each word of shared memory.

Each place that is watched is a site, with a bit in a private variable. So a test costs a few instructions and no
branch, and an invocation reports its bits once, when it ends. All of that goes to one added buffer:

    | control words | where each variable's owners start | a record for each site | the owner of each word |
"""

from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from functools import lru_cache

from msgspec import Struct

from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.analysis.sharing import is_plain_store, vector_around, word_sizes
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Edit, Rewrite, added_buffer, on_one_line, rewritten, unshadowed
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.types import HandleType, IndexableType, MemoryView, StructType, runtime_array

BUFFER = "gpureport_watch"
WORKGROUP_NUMBER = (
    "gpureport_workgroup_id.x + gpureport_num_workgroups.x"
    " * (gpureport_workgroup_id.y + gpureport_num_workgroups.y * gpureport_workgroup_id.z)"
)
_BARRIERS = ("storageBarrier", "textureBarrier", "subgroupBarrier")
_CLAIMED = ("gpureport_write", "gpureport_meeting")  # each has a site's number plus one, a detail and a length
_MOST_UNROLLED = 16
_NONE = "0xffffffffu"


class Control(IntEnum):
    DIVERTS = 0  # whether a stray read gives its array's middle element, or a texel of ones
    FIRST_OWNED = auto()  # of all the words, since the buffer may have room for the owners of only some
    OWNED = auto()


class Record(IntEnum):
    NOT_FIRST = 0  # the complement of the first workgroup that strayed, so that all start at zero
    LAST = auto()
    CLAIMS = auto()  # the first invocation to claim a record fills in the rest
    WORKGROUP = auto()
    LOCAL_INDEX = auto()
    DETAIL = auto()  # the index of a stray write, or the other owner of a word
    LENGTH = auto()


class Use(Enum):
    READ = auto()
    WRITE = auto()
    POINTER = auto()  # that may never be used
    SHARED_WORD = auto()  # the others are of an index


class Site(Struct, frozen=True):
    use: Use
    term: tree.Term
    variable: tree.Variable | None


class Instrumented(Struct, frozen=True):
    kernel: Kernel
    sites: list[Site]
    owned: list[tree.Variable]  # whose words have owners
    users: int  # invocations that count as one owner: a whole workgroup, if barriers may order them
    reads_owned: bool

    def record_of(self, site: int) -> int:
        return len(Control) + len(self.owned) + site * len(Record)


@lru_cache(256)
def instrumented(kernel: Kernel) -> Instrumented:
    """Raises ShaderError for a kernel that cannot be followed."""
    for error in kernel.errors:
        raise error.with_traceback(None)
    plain = unshadowed(kernel)
    rewriter = _Rewriter(plain)
    terms = dict(zip(plain.terms, kernel.terms, strict=True))
    variables = dict(zip(plain.variables, kernel.variables, strict=True))
    sites = [
        Site(each.use, terms[each.term], each.variable and variables.get(each.variable)) for each in rewriter.sites
    ]
    owned = [variables[each] for each in rewriter.owned]
    return Instrumented(rewritten(plain, rewriter.rewrite()), sites, owned, rewriter.users, rewriter.reads_owned)


class _Rewriter:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._source = kernel, kernel.module.source
        self.sites: list[Site] = []
        self.users = kernel.invocations if kernel.calls(*_BARRIERS) else 1
        self._pointers = {
            each.target: each.value
            for each in kernel.statements
            if isinstance(each, tree.Declare) and each.value and isinstance(each.target.type, MemoryView)
        }
        accesses = kernel.accesses(*(each for each in word_sizes(kernel) if each.space != "workgroup"))
        self.owned = list(dict.fromkeys(each.variable for each in accesses if is_plain_store(each)))
        reads = (each for each in accesses if each.action == "read" and not each.is_atomic)
        self.reads_owned = any(each.variable in self.owned for each in reads)
        self._edits: list[tuple[int, Edit]] = []  # each with the length of what it wraps
        self._declarations: list[str] = []
        self._lengths: dict[tree.Variable, str] = {}
        self._kept: dict[tree.Term, str] = {}  # the private variable that has each index, or _NONE if it strayed
        self._uses = self._uses_of_indexes()
        for term in kernel.terms:
            if isinstance(term, tree.Index):
                self._test_index(term)
            elif isinstance(term, tree.Operation) and term.name in ("textureLoad", "textureStore"):
                self._watch_texel(term)
        for statement in (each for each in kernel.statements if isinstance(each, tree.Assign)):
            self._watch_access(statement.target, statement.value, "write")
        for term in (each for each in kernel.terms if isinstance(each, tree.Load)):
            self._watch_access(term.operands[0], term, "read")

    def _path_to(self, term: tree.Term) -> tuple[tree.Variable | None, list[tree.Term]]:
        """From a variable, through any pointers."""
        route = route_to(term)
        if any(isinstance(step, tree.Operation) for step in route.steps):
            raise self._source.error("it takes a view of a buffer", term.start)
        if isinstance(holder := route.holder, tree.Named) and holder in self._pointers:
            variable, steps = self._path_to(self._pointers[holder])
            return variable, [*steps, *route.steps]
        if isinstance(holder, tree.Named):
            variable = self._kernel.analysis.only_target(holder)
            is_whole = variable and (not isinstance(holder.type, MemoryView) or holder.type.store == variable.type)
            if not is_whole and isinstance(holder.type, MemoryView) and holder.type.space == "storage":
                raise self._source.error("it passes on a pointer that may lead to several places", term.start)
            return variable if is_whole else None, list(route.steps)
        return holder, list(route.steps)

    def _uses_of_indexes(self) -> dict[tree.Term, Use]:
        """Of those that are not simply read. A pointer counts as written if that follows with no branch between."""
        uses = {step: Use.POINTER for each in self._pointers.values() for step in route_to(each).steps}
        for call in (each for each in self._kernel.terms if isinstance(each, tree.Call)):
            pointers = (each for each in call.operands if isinstance(each.type, MemoryView))
            uses |= {step: Use.POINTER for each in pointers for step in route_to(each).steps}
        blocks = (block for each in self._kernel.statements for block in tree.blocks_of(each))
        for block in (*(each.body for each in self._kernel.functions), *blocks):
            sure: set[tree.Term] = set()
            for statement in block:
                sure.update(tree.terms_within(*tree.terms_of(statement)))
                for reference in _written_by(statement):
                    uses |= dict.fromkeys(sure.intersection(self._path_to(reference)[1]), Use.WRITE)
                if tree.blocks_of(statement):
                    sure.clear()
        return uses

    def _add_site(self, use: Use, term: tree.Term, variable: tree.Variable | None) -> int:
        self.sites.append(Site(use, term, variable))
        return len(self.sites) - 1

    def _wrap(self, term: tree.Term, opening: str, closing: str = ")") -> None:
        self._edits += [(term.end - term.start, Edit.insert(term.start, opening)), (0, Edit.insert(term.end, closing))]

    def _test_index(self, term: tree.Index) -> None:
        (base, index), (variable, _) = term.operands, self._path_to(term)
        if isinstance(base.type, HandleType) or index.start <= term.start:  # the latter is implied by a swizzle
            return
        whole = tree.stored_type(base)
        assert isinstance(whole, IndexableType)
        if isinstance(index, tree.Constant) and 0 <= index.value[0] < (whole.count or 0):
            return
        use = self._uses.get(term, Use.READ)
        site = self._add_site(use, term, variable)
        length = f"{whole.count}u" if whole.count else self._length_of(variable)
        body = _flag(site, "is_stray")
        if use is Use.WRITE:
            body += f"gpureport_write = select(gpureport_write, vec3<u32>({site + 1}u, index, {length}), is_stray);"
        if variable in self.owned:
            self._kept[term] = kept = f"gpureport_kept{site}"
            self._declarations.append(f"var<private> {kept}: u32;")
            body += f"{kept} = select(index, {_NONE}, is_stray);"
        result = f"select(index, {length} / 2u, is_stray & (gpureport_diverts != 0u))" if use is Use.READ else "index"
        self._declarations.append(
            f"fn gpureport_site{site}(index: u32) -> u32 {{"
            f" let is_stray = index >= {length}; {body} return {result}; }}"
        )
        self._wrap(index, f"gpureport_site{site}(u32(", "))")

    def _length_of(self, variable: tree.Variable | None) -> str:
        assert variable, "only a buffer has a runtime-sized array"
        return self._lengths.setdefault(variable, f"gpureport_length{len(self._lengths)}")

    def _watch_access(self, reference: tree.Term, value: tree.Term, action: str) -> None:
        """Its value passes through a function, which is called once all of its indexes are known."""
        variable, steps = self._path_to(reference)
        if not variable or variable not in self.owned:
            return
        word, offsets, kept = word_sizes(self._kernel)[variable], [self._first_word(variable)], []
        while steps and vector_around(steps[-1]):
            reference = steps.pop().operands[0]
        for step in steps:
            whole, index = tree.stored_type(step.operands[0]), step.operands[-1]
            if isinstance(step, tree.Field) and isinstance(whole, StructType):
                offsets.append(f"{whole.members[step.position].offset // word}u")
            elif isinstance(whole, IndexableType):
                kept += [self._kept[step]] if step in self._kept else []
                position = f"{index.value[0]}u" if isinstance(index, tree.Constant) else self._kept[step]
                offsets.append(f"{self._kept.get(step, position)} * {whole.stride // word}u")
        site, count = self._add_site(Use.SHARED_WORD, reference, variable), tree.stored_type(reference).size // word
        touch = f"gpureport_{action}s(first + {{}}, {site + 1}u);"
        calls = f"for (var i = 0u; i < {count}u; i++) {{ {touch.format('i')} }}"
        if count <= _MOST_UNROLLED:  # Mesa 22.3 counts the passes of all loops
            calls = " ".join(touch.format(f"{each}u") for each in range(count))
        in_range = " & ".join(["true", *(f"({each} != {_NONE})" for each in kept)])
        self._declarations.append(
            f"fn gpureport_site{site}(value: {value.type}) -> {value.type} {{"
            f" if {in_range} {{ let first = {' + '.join(offsets)}; {calls} }} return value; }}"
        )
        if (text := self._source.text_of(value)) in ("++", "--"):
            self._edits.append((0, Edit.replace(value, f" {text[0]}= gpureport_site{site}(1)")))
        else:
            is_implied = action == "read" and _is_implied_load(value)
            self._wrap(value, f"gpureport_site{site}({'*' if is_implied else ''}")

    def _first_word(self, variable: tree.Variable) -> str:
        return f"gpureport_first{self.owned.index(variable)}"

    def _watch_texel(self, call: tree.Operation) -> None:
        """The call goes to a function that makes it. That names a texture of the module, and is passed any other."""
        (texture, *arguments), variable = call.operands, self._path_to(call.operands[0])[0]
        kind, is_load = texture.type, call.name == "textureLoad"
        if not isinstance(kind, HandleType) or not isinstance(texture, tree.Use) or not (is_load or variable):
            raise self._source.error("it uses a texture that could not be followed", call.start)
        names = [f"gpureport_a{position}" for position in range(len(arguments))]
        name, name_type = "gpureport_t", "u32"
        if variable:
            name = variable.name
            self._edits.append((0, Edit.replace(texture, "0u")))
        elif isinstance(texture.target, tree.Named):
            name_type = on_one_line(self._source, texture.target.syntax.type)
        body, result = _texel_test(kind, name, names, is_load), f"{call.name}({', '.join([name, *names])})"
        site = self._add_site(Use.READ if is_load else Use.SHARED_WORD, call, variable)
        function = f"gpureport_site{site}"
        if is_load:
            body += _flag(site, "gpureport_is_stray")
            result = f"select({result}, {call.type}(1), gpureport_is_stray & (gpureport_diverts != 0u))"
        if variable and variable in self.owned:
            site = self._add_site(Use.SHARED_WORD, call, variable) if is_load else site
            word = f"{self._first_word(variable)} + gpureport_texel"
            body += f"if !gpureport_is_stray {{ gpureport_{'reads' if is_load else 'writes'}({word}, {site + 1}u); }}"
        parameters = ", ".join(f"{each}: {argument.type}" for each, argument in zip(names, arguments, strict=True))
        ending = f"-> {call.type} {{ {body} return {result}; }}" if is_load else f"{{ {body} {result}; }}"
        self._declarations.append(f"fn {function}(gpureport_t: {name_type}, {parameters}) {ending}")
        self._edits.append((0, Edit(call.start, call.start + len(call.name), function)))

    def rewrite(self) -> Rewrite:
        flags = range(-(-len(self.sites) // 32))
        values = {f"gpureport_{each.name.lower()}": f"atomicLoad(&{BUFFER}[{each}])" for each in Control}
        for at, variable in enumerate(self.owned, len(Control)):
            values[self._first_word(variable)] = f"atomicLoad(&{BUFFER}[{at}])"
        for variable, name in self._lengths.items():
            tail = runtime_array(variable.type)
            values[name] = f"arrayLength(&{variable.name}{f'.{tail.name}' if tail and tail.name else ''})"
        values["gpureport_workgroup"] = WORKGROUP_NUMBER
        invocation = f"gpureport_workgroup * {self._kernel.invocations}u + gpureport_local_invocation_index"
        values["gpureport_me"] = f"({invocation}) / {self.users}u + 1u"
        privates = (f"var<private> {name}: u32;" for name in (*values, *(f"gpureport_flags{each}" for each in flags)))
        records = len(Control) + len(self.owned)
        shared = _shared_functions(records, records + len(self.sites) * len(Record))
        after = " ".join(f"gpureport_report(gpureport_flags{each}, {32 * each}u);" for each in flags)
        after += "".join(f"gpureport_claim({each}, gpureport_local_invocation_index);" for each in _CLAIMED)
        # Of two that start at one place, the longer is the outer.
        edits = tuple(edit for _, edit in sorted(self._edits, key=lambda each: -each[0]))
        declarations = [added_buffer(self._kernel, BUFFER, "read_write", "array<atomic<u32>>"), shared]
        before = " ".join(f"{name} = {value};" for name, value in values.items())
        return Rewrite(edits, "\n".join([*declarations, *privates, *self._declarations]), before, after)


def _written_by(statement: tree.Statement) -> Iterator[tree.Term]:
    if isinstance(statement, tree.Assign):
        yield statement.target
    for term in tree.terms_within(*tree.terms_of(statement)):
        if isinstance(term, tree.Operation) and term.name.startswith("atomic") and term.operands[1:]:
            yield term.operands[0]


def _is_implied_load(load: tree.Term) -> bool:
    """Through a pointer, as in `p.xy`, so that its text alone is that pointer."""
    reference = load.operands[0]
    return isinstance(reference, tree.Alias) and reference.operands[0].start == reference.start


def _flag(site: int, condition: str) -> str:
    return f"gpureport_flags{site // 32} |= u32({condition}) << {site % 32}u;"


def _texel_test(kind: HandleType, texture: str, names: list[str], is_load: bool) -> str:
    """Statements that give `gpureport_is_stray`, and the texel's number within its level as `gpureport_texel`."""
    coordinates, *rest = names if is_load else names[:-1]
    count, limits = kind.dimensions, {}
    layer = rest.pop(0) if kind.is_array else None
    if layer:
        limits[layer] = f"textureNumLayers({texture})"
    for each in rest:
        limits[each] = f"textureNum{'Samples' if kind.is_multisampled else 'Levels'}({texture})"
    level = f", min(u32({rest[0]}), {limits[rest[0]]} - 1u)" if rest and not kind.is_multisampled else ""
    unsigned, padding = f"vec{count}<u32>" if count > 1 else "u32", 3 - count
    third = [f"u32({layer})"] if layer else ["0u"] * padding
    outside = "any(gpureport_at.xy >= gpureport_size.xy)" if layer else "any(gpureport_at >= gpureport_size)"
    tests = " | ".join([outside, *(f"(u32({each}) >= {limit})" for each, limit in limits.items())])
    return f"""let gpureport_at = vec3<u32>({", ".join([f"{unsigned}({coordinates})", *third])});
    let gpureport_size = vec3<u32>({", ".join([f"textureDimensions({texture}{level})", *["1u"] * padding])});
    let gpureport_is_stray = {tests};
    let gpureport_texel = gpureport_at.x + gpureport_size.x * (gpureport_at.y + gpureport_size.y * gpureport_at.z);"""


def _shared_functions(records: int, owners: int) -> str:
    def field(name: Record) -> str:
        return f"&{BUFFER}[record + {name}u]"

    return f"""
var<private> gpureport_write: vec3<u32>;
var<private> gpureport_meeting: vec3<u32>;
fn gpureport_meet(owner: u32, site: u32) {{
    let is_other = (owner != 0u) & (owner != gpureport_me);
    gpureport_meeting = select(gpureport_meeting, vec3<u32>(site, owner, 0u), is_other);
}}
fn gpureport_writes(word: u32, site: u32) {{
    let at = word - gpureport_first_owned;
    if at < gpureport_owned {{ gpureport_meet(atomicExchange(&{BUFFER}[{owners}u + at], gpureport_me), site); }}
}}
fn gpureport_reads(word: u32, site: u32) {{
    let at = word - gpureport_first_owned;
    if at < gpureport_owned {{ gpureport_meet(atomicLoad(&{BUFFER}[{owners}u + at]), site); }}
}}
fn gpureport_report(flags: u32, first_site: u32) {{
    for (var left = flags; left != 0u; left &= left - 1u) {{
        let record = {records}u + (first_site + firstTrailingBit(left)) * {len(Record)}u;
        atomicMax({field(Record.NOT_FIRST)}, ~gpureport_workgroup);
        atomicMax({field(Record.LAST)}, gpureport_workgroup);
    }}
}}
fn gpureport_claim(found: vec3<u32>, local_index: u32) {{
    let record = {records}u + (found.x - 1u) * {len(Record)}u;
    if found.x == 0u {{ return; }}
    if atomicExchange({field(Record.CLAIMS)}, 1u) == 0u {{
        atomicStore({field(Record.WORKGROUP)}, gpureport_workgroup);
        atomicStore({field(Record.LOCAL_INDEX)}, local_index);
        atomicStore({field(Record.DETAIL)}, found.y);
        atomicStore({field(Record.LENGTH)}, found.z);
    }}
}}"""
