"""Rewrites a kernel to watch itself: it tests each of its indexes, and notes who writes each word of shared memory.

Each place that is watched is a site, with a bit or two words in private variables. So a test costs a few instructions
and no branch, and an invocation reports once, when it ends. All of that goes to one added buffer:

    | the settings | records for each site | the owner of each word |

An owner is an invocation's number plus one, under its count of barriers. Two invocations meet at a word if they are in
two workgroups, or have the same count. The greatest count stands for any that does not fit, and meets no other.
"""

from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from functools import lru_cache

from msgspec import Struct

from gpureport.wgsl.analysis.references import route_to
from gpureport.wgsl.analysis.sharing import is_plain_store, vector_around, word_sizes
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.rewrite import Edit, Rewrite, added_buffer, on_one_line, rewritten, unshadowed
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.types import ArrayType, HandleType, IndexableType, MemoryView, StructType, runtime_array

BUFFER = "gpureport_watch"
WORKGROUP_NUMBER = (
    "gpureport_workgroup_id.x + gpureport_num_workgroups.x"
    " * (gpureport_workgroup_id.y + gpureport_num_workgroups.y * gpureport_workgroup_id.z)"
)
_BARRIERS = ("storageBarrier", "textureBarrier")
_MOST_UNROLLED = 16
MEETINGS = 16  # records for a site, by the word, so that one word which many share hides no other


class Setting(Enum):
    """What the host tells the kernel. Each is a word, and some are for one variable or for 32 sites."""

    FIRST_OWNED = auto()  # of all the words, since the buffer may have room for the owners of only some
    OWNED = auto()
    OWNER_BITS = auto()  # that the invocations' numbers take
    FIRST_WORD = auto()  # of a variable, among all the words
    DIVERTED = auto()  # a bit for each site whose stray reads are to give another element, or a texel of ones
    TO_MIDDLE = auto()  # 1 for the middle element, and 0 for the first, or for a buffer's CHOSEN one
    CHOSEN = auto()


Key = tuple[Setting, tree.Variable | int | None]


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
    POINTER = auto()  # that is passed to a function, which may never use it
    SHARED_WORD = auto()  # the others are of an index


class Site(Struct, frozen=True):
    use: Use
    term: tree.Term
    variable: tree.Variable | None


class Instrumented(Struct, frozen=True):
    kernel: Kernel
    settings: list[Key]
    sites: list[Site]  # for each record. Those of indexes come first, and their numbers are their bits.
    owned: list[tree.Variable]  # whose words have owners
    reads_owned: bool


@lru_cache(256)
def instrumented(kernel: Kernel) -> Instrumented:
    """Raises ShaderError for a kernel that cannot be followed."""
    for error in kernel.errors:
        raise error.with_traceback(None)
    plain = unshadowed(kernel)
    rewriter = _Rewriter(plain)
    terms = dict(zip(plain.terms, kernel.terms, strict=True))
    variables = dict(zip(plain.variables, kernel.variables, strict=True))
    rewrite, shared = rewriter.rewrite(), (each for each in rewriter.shared for _ in range(MEETINGS))
    sites = [Site(x.use, terms[x.term], x.variable and variables.get(x.variable)) for x in (*rewriter.indexes, *shared)]
    settings = [(name, variables[of] if isinstance(of, tree.Variable) else of) for name, of in rewriter.settings]
    owned = [variables[each] for each in rewriter.owned]
    return Instrumented(rewritten(plain, rewrite), settings, sites, owned, rewriter.reads_owned)


class _Access(Struct, frozen=True):
    reference: tree.Term
    value: tree.Term  # which is worked out just before or just after it
    writes: bool
    is_atomic: bool = False


class _Rewriter:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel, self._source = kernel, kernel.module.source
        self.indexes: dict[Site, int] = {}
        self.shared: list[Site] = []
        self.settings: dict[Key, str] = {}  # with the private variable that has each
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
        self._kept: dict[tree.Term, str] = {}  # the private variable that has an index, for an access that follows
        self._watch_all()

    def _watch_all(self) -> None:
        kernel, accesses = self._kernel, list(_accesses_in(self._kernel))
        uses: dict[tree.Term, Use | None] = {}  # None where it makes a pointer, and so is tested where that is used
        uses |= {step: None for pointer in self._pointers.values() for step in route_to(pointer).steps}
        uses |= {step: Use.WRITE for each in accesses if each.writes for step in route_to(each.reference).steps}
        arguments = (each for term in kernel.terms if isinstance(term, tree.Call) for each in term.operands)
        for pointer in (each for each in arguments if isinstance(each.type, MemoryView)):
            uses |= dict.fromkeys(self._path_to(pointer)[1], Use.POINTER)
        for term in kernel.terms:
            if isinstance(term, tree.Index):
                self._watch_index(term, uses.get(term, Use.READ))
            elif isinstance(term, tree.Operation) and term.name in ("textureLoad", "textureStore"):
                self._watch_texel(term)
            elif isinstance(term, tree.Operation) and term.name in _BARRIERS:
                self._edits.append((0, Edit.insert(term.start, "gpureport_")))
        for access in accesses:
            self._watch_access(access)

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

    def _setting(self, name: Setting, of: tree.Variable | int | None = None) -> str:
        return self.settings.setdefault((name, of), f"gpureport_setting{len(self.settings)}")

    def _wrap(self, term: tree.Term, opening: str, closing: str = ")") -> None:
        self._edits += [(term.end - term.start, Edit.insert(term.start, opening)), (0, Edit.insert(term.end, closing))]

    def _function(self, parameter: str, type_: object, body: str, result: str) -> str:
        name = f"gpureport_watch{len(self._declarations)}"
        self._declarations.append(f"fn {name}({parameter}: {type_}) -> {type_} {{ {body} return {result}; }}")
        return name

    def _length_at(self, term: tree.Term) -> str:
        whole, variable = tree.stored_type(term.operands[0]), self._path_to(term)[0]
        if isinstance(whole, IndexableType) and whole.count:
            return f"{whole.count}u"
        assert variable, "only a buffer has a runtime-sized array"
        return self._lengths.setdefault(variable, f"gpureport_length{len(self._lengths)}")

    def _number_of(self, use: Use, term: tree.Term) -> int:
        variable = self._path_to(term.operands[0] if isinstance(term, tree.Operation) else term)[0]
        return self.indexes.setdefault(Site(use, term, variable), len(self.indexes))

    def _flag(self, use: Use, term: tree.Term, is_stray: str) -> str:
        site = self._number_of(use, term)
        return f"gpureport_flags{site // 32} |= u32({is_stray}) << {site % 32}u;"

    def _is_diverted(self, term: tree.Term) -> str:
        site = self._number_of(Use.READ, term)
        return f"(({self._setting(Setting.DIVERTED, site // 32)} & {1 << site % 32}u) != 0u)"

    def _test(self, use: Use, term: tree.Term, index: str) -> str:
        length = self._length_at(term)
        test = self._flag(use, term, is_stray := f"{index} >= {length}")
        if use is Use.WRITE:
            found = f"vec3<u32>({self._number_of(use, term) + 1}u, {index}, {length})"
            test += f"gpureport_write = select(gpureport_write, {found}, {is_stray});"
        return test

    def _watch_index(self, term: tree.Index, use: Use | None) -> None:
        (base, index), variable = term.operands, self._path_to(term)[0]
        if isinstance(base.type, HandleType) or index.start <= term.start:  # the latter is implied by a swizzle
            return
        whole = tree.stored_type(base)
        assert isinstance(whole, IndexableType)
        if isinstance(index, tree.Constant) and 0 <= index.value[0] < (whole.count or 0):
            return
        body, result, length = self._test(use, term, "index") if use else "", "index", self._length_at(term)
        if variable in self.owned or not use:
            self._kept[term] = kept = f"gpureport_kept{len(self._kept)}"
            self._declarations.append(f"var<private> {kept}: u32;")
            body += f"{kept} = index;"
        if use in (Use.READ, None):
            chosen = "0u" if whole.count else self._setting(Setting.CHOSEN, variable)
            other = f"select({chosen}, {length} / 2u, {self._setting(Setting.TO_MIDDLE)} != 0u)"
            result = f"select(index, {other}, (index >= {length}) & {self._is_diverted(term)})"
        self._wrap(index, f"{self._function('index', 'u32', body, result)}(u32(", "))")

    def _watch_access(self, access: _Access) -> None:
        """Its value passes through a function, which is called once all of its indexes are known."""
        (variable, steps), value = self._path_to(access.reference), access.value
        earlier = steps[: len(steps) - len(route_to(access.reference).steps)]  # which made a pointer
        use = Use.WRITE if access.writes else Use.READ
        body = " ".join(self._test(use, step, self._kept[step]) for step in earlier if step in self._kept)
        if isinstance(access.reference, tree.Tile):
            body += self._watch_tile(access.reference, access, variable, steps[:-1])
        elif variable and variable in self.owned and not access.is_atomic:
            body += self._visit_to_words(access, variable, steps)
        if not body:
            return
        function = self._function("value", value.type, body, "value")
        if (text := self._source.text_of(value)) in ("++", "--"):
            self._edits.append((0, Edit.replace(value, f" {text[0]}= {function}(1)")))
        else:
            self._wrap(value, f"{function}({'*' if not access.writes and _is_implied_load(value) else ''}")

    def _visit_to_words(self, access: _Access, variable: tree.Variable, steps: list[tree.Term]) -> str:
        reference, word = access.reference, word_sizes(self._kernel)[variable]
        while steps and vector_around(steps[-1]):
            reference, steps = steps[-1].operands[0], steps[:-1]
        first, is_in_range = self._first_word(variable, steps)
        visit, count = self._visit(reference, variable, access.writes), tree.stored_type(reference).size // word
        visits = f"for (var i = 0u; i < {count}u; i++) {{ {visit.format('first + i')} }}"
        if count <= _MOST_UNROLLED:  # Mesa 22.3 counts the passes of all loops
            visits = " ".join(visit.format(f"first + {each}u") for each in range(count))
        return f"if {is_in_range} {{ let first = {first}; {visits} }}"

    def _first_word(self, variable: tree.Variable, steps: list[tree.Term]) -> tuple[str, str]:
        """Of what the steps lead to, and whether their indexes are in range."""
        word = word_sizes(self._kernel)[variable]
        offsets, tests = [self._setting(Setting.FIRST_WORD, variable)], ["true"]
        for step in steps:
            whole, index = tree.stored_type(step.operands[0]), step.operands[-1]
            if isinstance(step, tree.Field) and isinstance(whole, StructType):
                offsets.append(f"{whole.members[step.position].offset // word}u")
            elif isinstance(whole, IndexableType) and step in self._kept:
                offsets.append(f"{self._kept[step]} * {whole.stride // word}u")
                tests.append(f"({self._kept[step]} < {self._length_at(step)})")
            elif isinstance(whole, IndexableType) and isinstance(index, tree.Constant):
                offsets.append(f"{index.value[0] * whole.stride // word}u")
        return " + ".join(offsets), " & ".join(tests)

    def _watch_tile(
        self, tile: tree.Tile, access: _Access, variable: tree.Variable | None, steps: list[tree.Term]
    ) -> str:
        """`value` is its stride, or its offset where it states no stride. Its words go to its subgroup's first lane."""
        (array, offset, stride), line = tile.operands, tree.stored_type(tile).size
        if not isinstance(whole := tree.stored_type(array), ArrayType) or whole.stride != tile.unit:
            raise self._source.error("it has a matrix whose place in its array could not be followed", tile.start)
        start, step = "u32(value)", f"{tile.lines}u"
        if access.value is stride:
            start, step = f"gpureport_offset{len(self._declarations)}", "u32(value)"
            self._declarations.append(f"var<private> {start}: u32;")
            self._wrap(offset, f"{self._function('index', 'u32', f'{start} = index;', 'index')}(u32(", "))")
        length, gaps = self._length_at(tile), max(tile.lines - 1, 1)
        # Each term is capped, so that the sum cannot wrap round.
        body = f"""let last = min({start}, {length}) + min({step}, {length} / {gaps}u + 1u) * {tile.lines - 1}u
            + {(line - 1) // tile.unit}u; {self._test(Use.WRITE if access.writes else Use.READ, tile, "last")}"""
        if not (variable and variable in self.owned):
            return body
        (first, is_in_range), word = self._first_word(variable, steps), word_sizes(self._kernel)[variable]
        place = f"{first} + ({start} + i / {line // word}u * {step}) * {tile.unit // word}u + i % {line // word}u"
        return f"""{body} if {is_in_range} & (last < {length}) {{
            let me = gpureport_me; gpureport_me = subgroupBroadcastFirst(me); let lanes = subgroupAdd(1u);
            for (var i = subgroupExclusiveAdd(1u); i < {tile.lines * line // word}u; i += lanes) {{
                {self._visit(tile, variable, access.writes).format(place)}
            }}
            gpureport_me = me;
        }}"""

    def _visit(self, term: tree.Term, variable: tree.Variable, writes: bool) -> str:
        """A statement, with a place for the word's number."""
        meeting = f"gpureport_meeting{len(self.shared)}"
        self.shared.append(Site(Use.SHARED_WORD, term, variable))
        self._declarations.append(f"var<private> {meeting}: vec2<u32>;")
        return f"{meeting} = gpureport_{'writes' if writes else 'reads'}({{}}, {meeting});"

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
        if is_load:
            body += self._flag(Use.READ, call, "gpureport_is_stray")
            result = f"select({result}, {call.type}(1), gpureport_is_stray & {self._is_diverted(call)})"
        if variable and variable in self.owned:
            word = f"{self._setting(Setting.FIRST_WORD, variable)} + gpureport_texel"
            body += f"if !gpureport_is_stray {{ {self._visit(call, variable, not is_load).format(word)} }}"
        function = f"gpureport_watch{len(self._declarations)}"
        parameters = ", ".join(f"{each}: {argument.type}" for each, argument in zip(names, arguments, strict=True))
        ending = f"-> {call.type} {{ {body} return {result}; }}" if is_load else f"{{ {body} {result}; }}"
        self._declarations.append(f"fn {function}(gpureport_t: {name_type}, {parameters}) {ending}")
        self._edits.append((0, Edit(call.start, call.start + len(call.name), function)))

    def rewrite(self) -> Rewrite:
        kernel, flags = self._kernel, [f"gpureport_flags{each}" for each in range(-(-len(self.indexes) // 32))]
        first_owned, owned, bits = map(self._setting, (Setting.FIRST_OWNED, Setting.OWNED, Setting.OWNER_BITS))
        values = {name: f"atomicLoad(&{BUFFER}[{at}])" for at, name in enumerate(self.settings.values())}
        for variable, name in self._lengths.items():
            tail = runtime_array(variable.type)
            values[name] = f"arrayLength(&{variable.name}{f'.{tail.name}' if tail and tail.name else ''})"
        values["gpureport_workgroup"] = WORKGROUP_NUMBER
        values["gpureport_first"] = f"gpureport_workgroup * {kernel.invocations}u + 1u"
        values["gpureport_me"] = "gpureport_first + gpureport_local_invocation_index"
        values["gpureport_counts"] = f"0xffffffffu << {bits}"
        # Each subgroup has a count of its own then.
        values["gpureport_count"] = "gpureport_counts" if kernel.calls("subgroupBarrier") else "0u"
        owners = len(self.settings) + (len(self.indexes) + MEETINGS * len(self.shared)) * len(Record)
        declarations = [
            added_buffer(kernel, BUFFER, "read_write", "array<atomic<u32>>"),
            *(f"var<private> {name}: u32;" for name in (*values, *flags)),
            _reporting_functions(len(self.settings)),
            _owning_functions(owners, first_owned, owned, kernel.invocations),
            *(_counting_barrier(name, bits) for name in _BARRIERS if kernel.calls(name)),
        ]
        after = [f"gpureport_report({name}, {32 * number}u);" for number, name in enumerate(flags)]
        claims = ["gpureport_write"]
        for number in range(len(self.shared)):
            first, meeting = len(self.indexes) + MEETINGS * number + 1, f"gpureport_meeting{number}"
            record = f"{first}u + (({meeting}.y * 2654435761u) >> 16u) % {MEETINGS}u"
            claims.append(f"vec3<u32>(u32({meeting}.x != 0u) * ({record}), {meeting}.x, 0u)")
        after += (f"gpureport_claim({each}, gpureport_local_invocation_index);" for each in claims)
        # Of two that start at one place, the longer is the outer.
        edits = tuple(edit for _, edit in sorted(self._edits, key=lambda each: -each[0]))
        before = " ".join(f"{name} = {value};" for name, value in values.items())
        return Rewrite(edits, "\n".join([*declarations, *self._declarations]), before, " ".join(after))


def _accesses_in(kernel: Kernel) -> Iterator[_Access]:
    for statement in kernel.statements:
        if isinstance(statement, tree.Assign):
            yield _Access(statement.target, statement.value, writes=True)
    for term in kernel.terms:
        if isinstance(term, tree.Load):
            yield _Access(term.operands[0], term, writes=False)
        elif isinstance(term, tree.Operation) and term.name in (matrices.LOAD, matrices.STORE):
            tile = term.operands[0]
            _, offset, stride = tile.operands
            yield _Access(tile, offset if stride.start == tile.start else stride, term.name == matrices.STORE)
        elif isinstance(term, tree.Operation) and term.name.startswith("atomic"):
            yield _Access(
                term.operands[0], term.operands[-1] if term.operands[1:] else term, len(term.operands) > 1, True
            )


def _is_implied_load(load: tree.Term) -> bool:
    """Through a pointer, as in `p.xy`, so that its text alone is that pointer."""
    reference = load.operands[0] if isinstance(load, tree.Load) else None
    return isinstance(reference, tree.Alias) and reference.operands[0].start == reference.start


def _texel_test(kind: HandleType, texture: str, names: list[str], is_load: bool) -> str:
    """Statements that give `gpureport_is_stray`, and the texel's number within its level as `gpureport_texel`."""
    coordinates, *rest = names if is_load else names[:-1]
    count, limits = kind.dimensions, {}
    layer = rest.pop(0) if kind.is_array else None
    if layer:
        limits[layer] = f"textureNumLayers({texture})"
    for each in rest:
        limits[each] = f"textureNum{'Samples' if kind.is_multisampled else 'Levels'}({texture})"
    level = f", u32({rest[0]}) % {limits[rest[0]]}" if rest and not kind.is_multisampled else ""
    unsigned, padding = f"vec{count}<u32>" if count > 1 else "u32", 3 - count
    third = [f"u32({layer})"] if layer else ["0u"] * padding
    outside = (f"(gpureport_at.{axis} >= gpureport_size.{axis})" for axis in "xyz"[:count])
    tests = " | ".join([*outside, *(f"(u32({each}) >= {limit})" for each, limit in limits.items())])
    return f"""let gpureport_at = vec3<u32>({", ".join([f"{unsigned}({coordinates})", *third])});
    let gpureport_size = vec3<u32>({", ".join([f"textureDimensions({texture}{level})", *["1u"] * padding])});
    let gpureport_is_stray = {tests};
    let gpureport_texel = gpureport_at.x + gpureport_size.x * (gpureport_at.y + gpureport_size.y * gpureport_at.z);"""


def _counting_barrier(name: str, bits: str) -> str:
    count = f"gpureport_count += u32(gpureport_count != gpureport_counts) << {bits};"
    return f"fn gpureport_{name}() {{ {name}(); {count} }}"


def _owning_functions(owners: int, first_owned: str, owned: str, invocations: int) -> str:
    """Each gives the site's latest meeting: the other's number, and the word."""
    functions = f"""
fn gpureport_meet(owner: u32, word: u32, earlier: vec2<u32>) -> vec2<u32> {{
    let other = owner & ~gpureport_counts;
    let is_apart = other - gpureport_first >= {invocations}u;
    let is_unordered = ((owner & gpureport_counts) == gpureport_count) & (gpureport_count != gpureport_counts);
    return select(earlier, vec2<u32>(other, word), (other != 0u) & (other != gpureport_me) & (is_apart | is_unordered));
}}"""
    owner = f"&{BUFFER}[{owners}u + word - {first_owned}]"
    visits = {"reads": f"atomicLoad({owner})", "writes": f"atomicExchange({owner}, gpureport_me | gpureport_count)"}
    for name, visit in visits.items():
        functions += f"""
fn gpureport_{name}(word: u32, earlier: vec2<u32>) -> vec2<u32> {{
    if word - {first_owned} >= {owned} {{ return earlier; }}
    return gpureport_meet({visit}, word, earlier);
}}"""
    return functions


def _reporting_functions(records: int) -> str:
    """What is claimed has its record's number plus one, a detail and a length."""

    def field(name: Record) -> str:
        return f"&{BUFFER}[record + {name}u]"

    return f"""
var<private> gpureport_write: vec3<u32>;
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
