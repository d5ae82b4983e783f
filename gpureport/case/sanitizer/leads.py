"""Runs a whole dispatch on the adapter, instrumented, to learn which of its workgroups are worth simulating."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np
from msgspec import Struct

from gpureport.case.sanitizer.instrumenting import BUFFER, Instrumented, Key, Record, Setting, Site, Use, instrumented
from gpureport.engines.interface import Buffers, Dispatch, Groups, Job, Window
from gpureport.engines.simulator.hazards import Hazard, SharedElement, Sighting, StrayIndex, StrayRead
from gpureport.engines.simulator.machine import invocation_at
from gpureport.numerics.dtypes import Array
from gpureport.records import replace
from gpureport.wgsl.analysis.sharing import word_sizes
from gpureport.wgsl.semantics.tree import Tile, Variable
from gpureport.wgsl.types import I32, ArrayType, runtime_array

_MOST_OWNED = 30 << 20  # words in one run, so that their owners fit the binding that every adapter allows
_LAST_NUMBER, _EXPONENT = 0xFFFFFFFF, 0x7F800000


class Lead(Struct, frozen=True):
    workgroups: tuple[int, ...]
    site: Site | None = None  # None where a stray read changed what they wrote
    hazard: Hazard | None = None  # what the adapter has shown by itself, should a simulation not repeat it


class Words(Struct, frozen=True):
    """Of one variable."""

    window: Window
    word_bytes: int
    first: int  # among those of all the variables
    count: int


class Watch:
    """Its methods raise ShaderError if the kernel cannot be instrumented, and whatever `execute` raises."""

    def __init__(
        self, dispatch: Dispatch, groups: Groups, contents: Mapping[str, Array], execute: Callable[[Job], Buffers]
    ) -> None:
        """Runs it as it is."""
        self._dispatch, self._groups, self._contents, self._execute = dispatch, groups, contents, execute
        self._made = made = instrumented(dispatch.kernel)
        self.words = _words_of(made, dispatch, contents)
        self._owners = np.zeros(sum(each.count for each in self.words.values()), np.uint32)
        self.buffers, self.leads = self._run()
        self.stray_reads = {x.site: x.hazard for x in self.leads if x.site and isinstance(x.hazard, StrayRead)}
        self.reads_what_it_writes = made.reads_owned

    def is_written(self, words: Words) -> Array:
        """By a plain store."""
        return np.asarray(self._owners[words.first : words.first + words.count] != 0)

    def again(self, diverted: Collection[Site], to_middle: bool) -> tuple[Buffers, list[Lead]]:
        """Now that each word has its owner, a read finds a later write too. The sites' stray reads are diverted."""
        (buffers, leads), known = self._run(diverted, to_middle), {lead.site for lead in self.leads}
        # Atomics may hand out other slots this time, so the adapter has shown nothing by these.
        leads = [replace(lead, hazard=None) for lead in leads if lead.site not in known]
        changed = _changed_words(self.words, self.buffers, buffers) if diverted else ()
        owners = filter(None, (int(self._owners[word]) for word in changed))
        return buffers, leads + [Lead((self._workgroup_of(owner),)) for owner in owners]

    def _run(self, diverted: Collection[Site] = (), to_middle: bool = False) -> tuple[Buffers, list[Lead]]:
        made, leads = self._made, list[Lead]()
        dispatch = replace(self._dispatch, kernel=made.kernel, buffers={**self._dispatch.buffers, BUFFER: BUFFER})
        bits = sum(1 << number for number, site in enumerate(made.sites) if site in diverted)
        values: dict[Key, int] = {(Setting.TO_MIDDLE, None): to_middle, (Setting.OWNER_BITS, None): self._owner_bits}
        for name, of in made.settings:
            if isinstance(of, int):
                values[name, of] = bits >> 32 * of & _LAST_NUMBER
            elif of and name is Setting.FIRST_WORD:
                values[name, of] = self.words[of].first
            elif of:
                values[name, of] = self._greatest_element(of) if any(x.variable is of for x in diverted) else 0
        for first in range(0, max(len(self._owners), 1), _MOST_OWNED):
            owners = self._owners[first : first + _MOST_OWNED]
            values |= {(Setting.FIRST_OWNED, None): first, (Setting.OWNED, None): len(owners)}
            settings = np.array([values[key] for key in made.settings], np.uint32)
            table = np.concatenate([settings, np.zeros(len(made.sites) * len(Record), np.uint32), owners])
            buffers = self._execute(Job({**self._contents, BUFFER: table.view(np.uint8)}, [dispatch]))
            table = buffers.pop(BUFFER).view(np.uint32)[len(settings) :]
            records, owners[:] = np.split(table, [len(made.sites) * len(Record)])
            records = records.reshape(-1, len(Record))
            leads += (self._lead(made.sites[at], records[at].tolist()) for at in np.flatnonzero(records.any(axis=1)))
        return buffers, leads

    @property
    def _owner_bits(self) -> int:
        return min((math.prod(self._groups) * self._dispatch.kernel.invocations).bit_length(), 31)

    def _greatest_element(self, variable: Variable) -> int:
        """Of its runtime-sized array, by its bits. A stray read gave zero, which this is least likely to be."""
        window, tail = self._dispatch.window(variable), runtime_array(variable.type)
        assert tail and isinstance(tail.type, ArrayType)
        content = window.of(self._contents[window.buffer])[tail.offset :]
        words = content[: (len(content) - len(content) % tail.type.stride) // 4 * 4].view(np.uint32)
        # NaN is the mark of what is unwritten.
        return int((words * (words & _EXPONENT != _EXPONENT)).argmax()) * 4 // tail.type.stride if len(words) else 0

    def _workgroup_of(self, owner: int) -> int:
        return (owner % (1 << self._owner_bits) - 1) // self._dispatch.kernel.invocations

    def _lead(self, site: Site, record: list[int]) -> Lead:
        kernel, source = self._dispatch.kernel, self._dispatch.kernel.module.source
        at = Sighting(place := source.place(site.term.start), math.inf, None, (), site.term, site.variable)
        ends = _LAST_NUMBER - record[Record.NOT_FIRST], record[Record.LAST]
        if not record[Record.CLAIMS]:
            indexed = " ".join(source.text_of(site.term.operands[0]).split())
            return Lead(ends, site, StrayRead(at, indexed) if site.use is Use.READ else None)
        workgroup, detail = record[Record.WORKGROUP], record[Record.DETAIL]
        at = replace(at, invocation=invocation_at(kernel, self._groups, workgroup, record[Record.LOCAL_INDEX]))
        if site.use is Use.SHARED_WORD:
            assert site.variable
            return Lead((workgroup, self._workgroup_of(detail)), site, SharedElement(at, site.variable.name))
        base, index, *_ = site.term.operands
        value = int(np.uint32(detail).view(np.int32)) if index.type == I32 else detail
        indexed = " ".join(source.text_of(base).split())
        length, is_tile = record[Record.LENGTH], isinstance(site.term, Tile)
        return Lead(ends, site, StrayIndex(at, indexed, place, value, length, True, False, is_tile))


def _words_of(made: Instrumented, dispatch: Dispatch, contents: Mapping[str, Array]) -> dict[Variable, Words]:
    words, first = {}, 0
    for variable in made.owned:
        if view := dispatch.textures.get(variable.name):
            window, word_bytes = Window(dispatch.buffers[variable.name], *view.span), view.texture.stride
        else:
            window, word_bytes = dispatch.window(variable), word_sizes(dispatch.kernel)[variable]
        count = window.size_in(len(contents[window.buffer])) // word_bytes
        words[variable] = Words(replace(window, size=count * word_bytes), word_bytes, first, count)
        first += count
    return words


def _changed_words(words: Mapping[Variable, Words], before: Buffers, after: Buffers) -> Iterator[int]:
    """The first and the last in each variable."""
    for each in words.values():
        is_changed = each.window.of(before[each.window.buffer]) != each.window.of(after[each.window.buffer])
        if is_changed.any():
            ends = int(is_changed.argmax()), len(is_changed) - 1 - int(is_changed[::-1].argmax())
            yield from (each.first + end // each.word_bytes for end in ends)
