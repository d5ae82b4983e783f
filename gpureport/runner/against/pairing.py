"""Finds each kernel's counterpart in the base: by its name or its text, or else by all that an edit tends to leave."""

import bisect
import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from gpureport.config.files import path_of
from gpureport.config.model import Check, DataFile, kernel_passes
from gpureport.errors import UserError
from gpureport.plan.blueprint import Blueprint, static_blueprint
from gpureport.plan.buffers import regions_of
from gpureport.plan.cases import Planned
from gpureport.plan.digests import Digests
from gpureport.plan.files import captured_files
from gpureport.plan.scope import Scope
from gpureport.results.identity import label_of, uncounted
from gpureport.wgsl.fingerprint import kernel_text
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_module

_SOMEWHAT_ALIKE, _NEARLY_THE_SAME = 0.3, 0.8  # shares of the phrases in two kernels
_FEW = 12  # of the base's kernels, to weigh one of ours against


class Subject:
    """A kernel with all of its checks."""

    def __init__(self, name: str, cases: Sequence[Planned], digests: Digests, order: int) -> None:
        self.name, self.cases, self.digests, self.order = name, cases, digests, order
        self.checks = list(dict.fromkeys(case.check for case in cases))
        self.is_captured = all(captured_files(case.check) and len(case.shaders) == 1 for case in cases)
        self.is_captured &= not any(case.shape for case in cases)
        self.key = label_of(name), cases[0].entries

    @cached_property
    def text(self) -> str:
        """Empty where a hook makes it."""
        return "\n".join(sorted(set(map(text_at, self.cases))))

    @property
    def is_labelled(self) -> bool:
        """By more than its entry point."""
        return self.key[0] not in self.key[1]

    @cached_property
    def phrases(self) -> frozenset[Hashable]:
        """Of its functions, since declarations are much alike."""
        words = [word for line in uncounted(self.text).split("\n") if "fn" in line.split() for word in line.split()]
        return frozenset(zip(words, words[1:], words[2:], strict=False))

    @cached_property
    def kernels(self) -> list[Kernel]:
        blueprint = blueprint_at(self.cases[0])
        return [each.kernel for each in blueprint.passes] if blueprint else []

    @cached_property
    def bindings(self) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
        """By their names, and by their numbers and types."""
        variables = [each for kernel in self.kernels for each in kernel.resources]
        names = frozenset(uncounted(each.name) for each in variables)
        return names, frozenset((each.group, each.binding, each.writable, layout_of(each)) for each in variables)

    @cached_property
    def data(self) -> frozenset[Hashable]:
        return frozenset(frozenset(map(self.digests.of_file, files_of(each).values())) for each in self.checks)

    @cached_property
    def sizes(self) -> frozenset[Hashable]:
        return frozenset(case.elements for case in self.cases)

    @cached_property
    def site(self) -> list[tuple[Path, int, str]]:
        """The calls that dispatch it, with their text where that can be read. For a config's, its shaders' files."""
        check = self.checks[0]
        if not self.is_captured:
            paths = (each.wgsl for each in kernel_passes(check.passes) if isinstance(each.wgsl, Path))
            return [(path, 0, path.name) for path in paths]
        calls = (((check.folder / call.file).resolve(), call.line) for call in check.called_from)
        return [(path, line, _line_of(path, line)) for path, line in calls]


def subjects_of(cases: Sequence[Planned], digests: Digests) -> list[Subject]:
    by_kernel: dict[str, list[Planned]] = defaultdict(list)
    for case in cases:
        by_kernel[case.check.kernel or case.check.name].append(case)
    return [Subject(name, own, digests, order) for order, (name, own) in enumerate(by_kernel.items())]


def text_at(case: Planned) -> str:
    """Of each pass, in order."""
    return "\n".join(map(_kernel_text, case.shaders, case.entries))


@lru_cache(1024)
def _kernel_text(shader: str, entry: str) -> str:
    return kernel_text(parse_module(Source.of(shader, "")), entry)


def blueprint_at(case: Planned) -> Blueprint | None:
    with contextlib.suppress(UserError):
        return static_blueprint(Scope(case.check, case.shape))
    return None


def files_of(check: Check) -> dict[str, Path]:
    """Of its inputs. Empty where shapes choose them."""
    with contextlib.suppress(UserError):
        return {name: path_of(x.value, {}) for name, x in check.inputs.items() if isinstance(x.value, DataFile)}
    return {}


def layout_of(variable: Variable) -> Hashable:
    return tuple((each.dtype, each.offset, each.shape, each.strides) for each in regions_of(variable.type))


def _line_of(path: Path, number: int) -> str:
    with contextlib.suppress(UserError, ValueError):
        return "".join("".join(Source.read(path).text.split("\n")[number - 1 : number]).split())
    return ""


def counterparts(ours: Sequence[Subject], theirs: Sequence[Subject]) -> dict[Subject, Subject]:
    pairs: dict[Subject, Subject] = {}
    by_name = {each.name: each for each in theirs}
    pairs |= {each: by_name[each.name] for each in ours if each.name in by_name and not _is_only_numbered(each)}
    uses = Counter(each.key for each in ours) | Counter(each.key for each in theirs)

    def take(traits_of: Callable[[Subject], Iterable[Hashable]]) -> None:
        """Among those that are left and share a trait, the best pairs first."""
        while True:
            taken, count = set(pairs.values()), len(pairs)
            left = _by_trait((each for each in ours if each not in pairs), traits_of)
            free = _by_trait((each for each in theirs if each not in taken), traits_of)
            likely = dict.fromkeys(pair for trait in left for pair in _likely_pairs(left[trait], free[trait]))
            scored = ((_score(a, b, uses[a.key] == 1), a, b) for a, b in likely)
            for score, one, other in sorted(scored, key=lambda each: (-each[0], abs(each[1].order - each[2].order))):
                if score and one not in pairs and other not in taken:
                    pairs[one] = other
                    taken.add(other)
            if len(pairs) == count:
                return

    take(lambda each: [(each.key, each.text)] if each.text else [])
    # A label comes before the text, since a kernel may have been given another's by mistake.
    take(lambda each: [each.key] if each.is_labelled else [])
    take(lambda each: [each.text] if each.text else [])
    take(lambda each: [each.key])
    take(lambda each: filter(None, each.bindings))
    return pairs


def _by_trait(
    subjects: Iterable[Subject], traits_of: Callable[[Subject], Iterable[Hashable]]
) -> dict[Hashable, list[Subject]]:
    groups = defaultdict(list)
    for subject in subjects:
        for trait in traits_of(subject):
            groups[trait].append(subject)
    return groups


def _likely_pairs(ours: Sequence[Subject], theirs: Sequence[Subject]) -> Iterator[tuple[Subject, Subject]]:
    """Among many, only the neighbours and those that share most of what is rare, so that the work is not quadratic."""
    by_sign = _by_trait(theirs, _signs) if len(theirs) > 2 * _FEW else {}
    for one in ours:
        near = theirs
        if by_sign:
            rare = (same for sign in _signs(one) if len(same := by_sign[sign]) <= _FEW)
            shared = Counter(each for same in rare for each in same)
            at = bisect.bisect(theirs, one.order, key=lambda each: each.order)
            closest = sorted(shared, key=lambda each: (-shared[each], each.order))[:_FEW]
            near = [*closest, *theirs[max(at - _FEW // 2, 0) : at + _FEW // 2]]
        yield from ((one, other) for other in near)


def _signs(subject: Subject) -> list[Hashable]:
    return [*subject.phrases, *subject.data, *subject.sizes, tuple(text for _, _, text in subject.site)]


def _is_only_numbered(subject: Subject) -> bool:
    """An earlier release told a capture's kernels apart by a count, which another kernel may have now."""
    return subject.is_captured and label_of(subject.name) == subject.name


def _score(one: Subject, other: Subject, is_only_of_its_key: bool) -> float:
    """0 where they are more likely two kernels. A wrong pair would be a false alarm."""
    likeness, bindings = _share(one.phrases, other.phrases), _shared_bindings(one, other)
    site, has_same_sizes = _is_same_site(one, other), not one.sizes.isdisjoint(other.sizes)
    has_same_data = one.is_captured and not one.data.isdisjoint(other.data)
    if one.text == other.text or (one.key == other.key and is_only_of_its_key):
        is_plausible = True
    elif one.key == other.key:
        least = _NEARLY_THE_SAME if site is False else 0 if site and bindings == 1 else _SOMEWHAT_ALIKE
        is_plausible = (has_same_sizes or has_same_data) and (bindings >= 0.5 or bool(site)) and likeness >= least
    else:
        is_renamed = bool(site) and one.key[1] == other.key[1] and likeness >= _SOMEWHAT_ALIKE
        is_plausible = is_renamed or (likeness >= _NEARLY_THE_SAME and has_same_sizes and site is not False)
    is_at_same_lines = [each[1] for each in one.site] == [each[1] for each in other.site]
    signs = (one.key == other.key) + bool(site) + has_same_data + (has_same_sizes + is_at_same_lines) / 8
    return 1 + signs + bindings + 3 * likeness if is_plausible else 0


def _is_same_site(one: Subject, other: Subject) -> bool | None:
    """None where there is no telling, as when both captures point into one checkout, or a file is renamed."""
    calls = list(_calls_to_compare(one, other))
    is_same = all(ours == theirs for ours, theirs in calls)
    return is_same if calls and (is_same or one.is_captured) else None


def _calls_to_compare(one: Subject, other: Subject) -> Iterator[tuple[str, str]]:
    for (path, _, text), (other_path, _, other_text) in zip(one.site, other.site, strict=False):
        if text and other_text and not (one.is_captured and path == other_path):
            yield text, other_text


def _shared_bindings(one: Subject, other: Subject) -> float:
    return max(map(_share, one.bindings, other.bindings))


def _share(one: frozenset[Hashable], other: frozenset[Hashable]) -> float:
    common = len(one & other)
    return common / max(len(one) + len(other) - common, 1)
