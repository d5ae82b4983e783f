"""Data in the padding of a struct or a vec3. Junk there is common, so the upload has to fit another layout too."""

from collections import Counter
from collections.abc import Hashable
from functools import lru_cache, partial
from itertools import pairwise

import numpy as np

from gpureport.engines.interface import Window
from gpureport.numerics.dtypes import Array
from gpureport.plan.buffers import regions_of
from gpureport.records import replace
from gpureport.replay.host.evidence import InPadding
from gpureport.replay.host.ledger import Span, Upload
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.shaders import elements, field_words, unwrapped, values_of
from gpureport.replay.host.trials import Trial, words_of
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import ArrayType, DataType, StructType, runtime_array, scalars_in

_LOOKS, _SAMPLE_BYTES = 4, 1 << 16
_ONE = 0x3F800000  # the fourth of homogeneous coordinates


class Padding(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self._looks = Counter[Hashable]()
        # The types that each buffer is bound as, and where.
        self._views: dict[str, dict[tuple[DataType, int], None]] = {}
        # For each fault, the buffer and the offset of a word in padding.
        self._strays: dict[Hashable, tuple[str, int]] = {}
        self._drawn: dict[str, None] = {}

    def drawn(self, window: Window) -> None:
        self._drawn[window.buffer] = None
        trim(self._drawn)
        for key in [key for key, (buffer, _) in self._strays.items() if buffer == window.buffer]:
            self.found.pop(key, None)

    def dispatched(self, run: Run) -> None:
        for variable in run.facts.read:
            window, spans = run.window(variable.name), run.spans[variable.name]
            views = self._views.setdefault(window.buffer, {})
            if (variable.type, window.offset) not in views:
                views[variable.type, window.offset] = None
                trim(views)
                trim(self._views)
                self._drop_explained(window.buffer)
            if not (spans and isinstance(origin := spans[0].origin, Upload)) or _record(variable.type) is None:
                continue
            self._looks[variable, origin.site] += 1
            if self._looks[variable, origin.site] <= _LOOKS and window.buffer not in self._drawn:
                self._look(run, variable, origin, spans)
                self._drop_explained(window.buffer)

    def _drop_explained(self, buffer: str) -> None:
        for key, (own, at) in self._strays.items():
            if own == buffer and any(_has_field(type_, at - start) for type_, start in self._views.get(buffer, ())):
                self.found.pop(key, None)

    def _look(self, run: Run, variable: Variable, origin: Upload, spans: list[Span]) -> None:
        window, record = run.window(variable.name), _record(variable.type)
        assert record is not None
        array, is_field = elements(variable.type, window.size or 0), field_words(record)
        start = array[0] if array else 0
        sample = Window(window.buffer, window.offset, min(window.size or 0, _SAMPLE_BYTES))
        words = words_of(self.ledger.uploaded(sample, self.ledger.spans(sample))[start:])
        uploads = [each for each in spans if isinstance(each.origin, Upload)]
        extent, packed = (spans[0] if array else uploads[-1]).end - window.offset - start, 4 * int(is_field.sum())
        if array:
            is_field = np.resize(np.pad(is_field, (0, array[1] // 4 - len(is_field))), len(words))
            is_tight = self._is_tight_array(run, variable, extent, packed, array)
            is_stray = (words != 0) & ~is_field & is_tight & (np.arange(len(words)) < extent // 4)
        else:
            words = np.pad(words, (0, max(len(is_field) - len(words), 0)))
            is_field = np.pad(is_field, (0, len(words) - len(is_field)))
            is_stray = (words != 0) & ~is_field
            is_tight = len(uploads) == len(spans) and _is_tight_struct(words, is_field, extent // 4)
            is_stray &= is_tight or _is_loose_struct(record, words, is_field)
            # An identity matrix has only zeros to put in the padding, but its upload ends within a column.
            if is_tight and extent == packed and extent % 16 and not is_stray.any():
                is_stray[extent // 4 - 1] = words[extent // 4 - 1] != 0
        if not is_stray.any() or not _look_like_data(words[is_stray]) or origin.site in (*self._strays, *self.found):
            return
        first = int(is_stray.argmax())
        if not is_field[first]:
            self._strays[origin.site] = window.buffer, window.offset + start + 4 * first
        self.found[origin.site] = fault = InPadding(
            site=origin.site,
            step=run.step,
            variable=variable.name,
            type=str(record),
            offset=start + 4 * first,
            bits=int(words[first]),
            size=array[1] if array else record.size,
            packed=packed if is_tight else None,
            is_cut_short=bool(is_field[first]),
        )
        if is_tight:
            self.trials.ask(self, origin.site, 1, run.step, partial(self._try, fault, variable, start, extent))

    def _is_tight_array(self, run: Run, variable: Variable, extent: int, packed: int, array: tuple[int, ...]) -> bool:
        """Whether the dispatch is for as many elements as the upload has without padding."""
        _, stride, length = array
        record = _record(variable.type)
        if extent <= 0 or extent % packed or record is None:
            return False
        tight, padded = extent // packed, -(-extent // stride)
        if extent % stride not in (0, 4 * (int(np.flatnonzero(field_words(record))[-1]) + 1) % stride):
            return True
        counts = set(run.facts.kernel.integer_constants)
        for other in (each for each in run.facts.buffers if each is not variable):
            window = run.window(other.name)
            if found := elements(other.type, window.size or 0):
                counts |= {found[2]} if window.size != run.window(variable.name).size or found[1] != stride else set()
            elif other.type.size <= (window.size or 0) <= _SAMPLE_BYTES:
                content = self.ledger.uploaded(window, run.spans[other.name])
                regions = (each for each in regions_of(other.type) if each.dtype.kind in "iu")
                counts |= {int(n) for each in regions for n in values_of(each, other.type, content).reshape(-1)[:4]}
        if tight == padded or padded in counts:
            return False
        x, y, z = run.step.record.groups or (0, 0, 0)
        size = run.facts.kernel.invocations
        is_plainer = -(-padded // size) != x * y * z or (_is_round(tight) and not _is_round(padded))
        return tight in (*counts, length) or (-(-tight // size) == x * y * z and is_plainer)

    def _try(self, fault: InPadding, variable: Variable, start: int, extent: int, trial: Trial) -> None:
        record, content = _record(variable.type), trial.contents[variable.name]
        assert record is not None
        assert fault.packed
        count = extent // fault.packed if elements(variable.type, len(content)) else 1
        rows = np.zeros((count, fault.size // 4), np.uint32)
        given = words_of(content[start:][: count * fault.packed])
        if len(given) == count * fault.packed // 4 and fault.site in self.found:
            rows[:, np.flatnonzero(field_words(record))] = given.reshape(count, -1)
            mended = np.concatenate([content[:start], rows.reshape(-1).view(np.uint8), content[start + rows.nbytes :]])
            self.found[fault.site] = replace(fault, strays=trial.strays_mended_by({variable.name: mended}))


@lru_cache(1024)
def _record(type_: DataType) -> DataType | None:
    """An array's element, or else the type itself, if a host could lay that out in another way."""
    array = tail.type if (tail := runtime_array(type_)) else unwrapped(type_)
    record = array.element if isinstance(array, ArrayType) else type_
    if record.size > _SAMPLE_BYTES or any(each.size != 4 for each in scalars_in(record)):
        return None
    has_padding = not field_words(record).all() or (isinstance(array, ArrayType) and array.stride > record.size)
    return record if has_padding or (record is type_ and _after_vec3(record)) else None


def _is_round(count: int) -> bool:
    return count > 8 and (count.bit_count() == 1 or str(count).rstrip("0") in ("1", "2", "5"))


def _has_field(type_: DataType, offset: int) -> bool:
    if tail := runtime_array(type_):
        offset = min(offset, tail.offset + (offset - tail.offset) % tail.type.size)
    return 0 <= offset < type_.size and (type_.size > _SAMPLE_BYTES or bool(field_words(type_)[offset // 4]))


def _after_vec3(type_: DataType) -> list[int]:
    """The words of scalars that WGSL puts in a vec3's fourth place."""
    members = type_.members if isinstance(type_, StructType) else ()
    pairs = pairwise(members)
    return [b.offset // 4 for a, b in pairs if (a.type.size, a.type.align) == (12, 16) and b.offset == a.offset + 12]


def _is_tight_struct(words: Array, is_field: Array, uploaded: int) -> bool:
    """The data ends where the fields would without padding, so the last fields get nothing."""
    packed, end = int(is_field.sum()), int(np.flatnonzero(is_field)[-1]) + 1
    if packed == end or uploaded < packed:
        return False
    if uploaded < end:
        return True
    is_fourth = np.roll(is_field, 1) & (np.arange(len(words)) % 4 == 3)
    is_stray = (words != 0) & ~is_field & ~(is_fourth & (words == _ONE))
    if not is_stray.any() or words[packed:].any():
        return False
    return bool(words[packed - 1] or not (words * is_field)[is_stray.argmax() :].any())


def _is_loose_struct(type_: DataType, words: Array, is_field: Array) -> bool:
    """The host pads a vec3 that WGSL does not, so a scalar gets the padding and the last field lands past its place."""
    end = int(np.flatnonzero(is_field)[-1]) + 1
    is_starved = any(not words[at] for at in _after_vec3(type_))
    return bool(is_starved and words[end:][:1].any() and np.count_nonzero(words[~is_field]) == 1)


def _look_like_data(words: Array) -> bool:
    """As opposed to a fill pattern, or to memory that was never set."""
    values = np.abs(words.view(np.float32))
    is_number = ((values > 1e-12) & (values < 1e12)) | (np.abs(words.view(np.int32).astype(np.int64)) < 1 << 24)
    return bool(is_number.mean() > 0.9)
