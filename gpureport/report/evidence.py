"""What a finding says, in the same words and order in every format: its facts, error map, source and race."""

import functools
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from gpureport.places import CONTEXT_LINES, Place
from gpureport.report import causes
from gpureport.report.findings import Group, finding_of, grouped
from gpureport.report.patches import Patch, patches_in
from gpureport.report.text import clip, counted, listed, number, one_line, percent, printable
from gpureport.results.cases import MAX_PLACES, Case, Element, ErrorMap, Finding, Pictures, kernel_of
from gpureport.results.kinds import Kind
from gpureport.results.races import Access, Race
from gpureport.results.texels import coordinate, index_name

MAX_DETAIL_CHARACTERS = 4000
MAX_COMMAND_CHARACTERS = 4000
_TEXT_CONTEXT_LINES = 2
_MAX_ELSEWHERE = 6
_MAX_WIDTH = 200
_TAB_WIDTH = 4
_TOKEN = re.compile(r"-?[0-9][\w.]*|\w+|\S")
# For a place that has no role of its own, as in a report of 0.1.0.
_ROLES = {"compile": "refused here", "setup": "the error is here", "limit": "over the limit here"}


def describe(case: Case) -> list[str]:
    """The finding as plain lines, for JUnit and wherever else a case stands alone."""
    group = Group((case,), (finding_of(case),), case.status)
    lines = describe_group(group, names_case=False)
    for patch in patches_of(group):
        lines += [f"{patch.label}, saved as {patch.file}", *patch.shown.splitlines()]
    return lines


def patches_of(group: Group) -> list[Patch]:
    """The lead's. One passed only if every fault of its variable went, and a second would not apply after it."""
    with_diff = (each for each in group.lead.findings if each.diff and group.tone != "warning")
    return patches_in(own[0] for own in grouped(with_diff, lambda each: each.variable).values())


def describe_group(group: Group, names_case: bool = True) -> list[str]:
    """For the console and annotations."""
    finding, case, cases = group.finding, group.lead, case_facts(group)[:1] if names_case else []
    lines = [one_line(finding.message, 2000), *cause_lines(finding)]
    if finding.race:
        lines.append("")
    known = [(reason_label(case), case.reason)] if case.reason and finding.kind == case.kind else []
    lines += [f"{label}: {one_line(text, 1000)}" for label, text in known + facts(group)]
    if finding.detail:
        lines += clip(finding.detail, MAX_DETAIL_CHARACTERS).strip("\n").splitlines()
    names = [*cases, *_elsewhere(group), ("Saved", finding.saved or "")]
    lines += [one_line(f"{label}: {text}", 700) for label, text in names if text]
    if case.rerun:
        lines.append(f"Rerun: {one_line(case.rerun, MAX_COMMAND_CHARACTERS)}")
    if finding.inquiry and finding.inquiry.command:
        lines.append(f"Trace: {one_line(finding.inquiry.command, MAX_COMMAND_CHARACTERS)}")
    return lines


def _elsewhere(group: Group) -> list[tuple[str, str]]:
    """The other cells' own places, each under the first case that has them."""
    if group.finding.is_discarded:  # its detail lists them
        return []
    by_places = grouped(group.parts, lambda part: places_apart(part, group))
    return [(f"In {parts[0].lead.id}", places) for places, parts in by_places.items() if places][:_MAX_ELSEWHERE]


def places_apart(part: Group, group: Group) -> str:
    """Those of one cell that the lead does not show, such as its own call in the program."""
    shown = {place.location for place in group.finding.places}
    own = (place for place in part.finding.places[:MAX_PLACES] if place.location not in shown)
    return ", ".join(dict.fromkeys(map(_with_role, own)))


def _with_role(place: Place) -> str:
    return f"{place} ({place.role})" if place.role else str(place)


def reason_label(case: Case) -> str:
    return "Accepted" if case.finding and case.is_accepted_by_name(case.finding) else "Known failure"


def cause_lines(finding: Finding) -> list[str]:
    """The source, and a race's two sides."""
    source, race = _excerpt_lines(finding), _race_lanes(finding.race) if finding.race else []
    return [*source, "", *race] if source and race else source + race


def title(group: Group) -> str:
    if group.finding.is_discarded and len(kernels := set(map(kernel_of, group.cases))) > 1:
        return f"{len(kernels):,} kernels: {group.kinds_in_words}"
    return group.lead.check if _is_of_whole_run(group) else f"{group.lead.check}: {group.kinds_in_words}"


def _is_of_whole_run(group: Group) -> bool:
    return group.lead.is_run_error and group.lead.kind != "unchecked"


def extent(group: Group) -> str:
    """How widely the fault was seen."""
    if group.lead.is_run_error:
        return "the run as a whole" if _is_of_whole_run(group) else "in the captured program"
    age = ", as in the base" if group.is_in_base else ""
    return f"{counted(len(group.cases), 'case')} on {listed(group.adapters)}{age}"


def in_brief(group: Group) -> str:
    lead = group.lead
    reason = f"{lead.reason}; " if lead.reason else ""
    cases = f" (in {listed([case.id for case in group.cases], limit=3)})" if lead.reason else ""
    others = "".join(f". {label}: {text}" for label, text in _other_findings(group))
    return f"{title(group)}, {extent(group)}: {reason}{lead.message}{cases}{others}"


def case_facts(group: Group) -> list[tuple[str, str]]:
    """The lead's id, and the other cases; those on its adapter go by shape alone."""
    lead, *others = group.cases
    if lead.is_run_error:
        return []
    if not others:
        return [("Case", lead.id)]
    shared = f"{lead.adapter}/{lead.check}"
    names = [(case.id.removeprefix(shared) or case.id) if case.check == lead.check else case.id for case in others]
    label = "Smallest case" if group.is_led_by_smallest else "Smallest case that shows the race"
    return [(label, lead.id), ("Also at", listed(names))]


def _other_findings(group: Group) -> list[tuple[str, str]]:
    """Labelled sentences for the faults of these cases that do not follow from their first, each told once."""
    told: dict[object, tuple[str, str]] = {}
    for each in (finding for case in group.cases for finding in case.other_findings):
        label = f"Also {each.kind}" + (", which is known" if each.reason else "")
        where = f" ({', '.join(dict.fromkeys(map(str, each.places[:2])))})" if each.places else ""
        told.setdefault((each.kind, each.places[:1], each.buffer), (label, each.message + where))
    return list(told.values())


def facts(group: Group) -> list[tuple[str, str]]:
    """Labelled sentences, leaving out the empty ones, and what the message and the detail already say."""
    finding = group.finding
    worst = "" if "; worst at [" in finding.message + finding.detail else worst_element(finding)
    lacks_cause = finding.stored_by and not (finding.inquiry and finding.inquiry.clues)
    label_of_fix = "Tested fix" if finding.diff else "Usual fix"
    advice = [(label_of_fix, fix_of(finding)), ("Why", finding.why), ("Exposed by", _exposed_by(finding))]
    result = [
        (
            f"{wording(finding).adjective.capitalize()} elements",
            f"{finding.wrong:,} of {finding.total:,}" if finding.wrong else "",
        ),
        ("Pattern", finding.pattern),
        ("Worst", worst),
        ("Stored by", f"{finding.stored_by}, which is not known to be the cause" if lacks_cause else ""),
        ("Captured inputs", listed(finding.captured)),
    ]
    advice = [(label, text) for label, text in advice if text not in finding.message]
    result = [(label, text) for label, text in result if text not in finding.message + finding.detail]
    return (
        causes.facts(finding.inquiry, group.lead.id)
        + advice
        + result
        + ([] if group.tone == "warning" else _other_findings(group))
    )


def fix_of(finding: Finding) -> str:
    return "" if finding.inquiry and any(each.is_remedy for each in finding.inquiry.clues) else finding.fix


@dataclass(frozen=True, slots=True)
class Wording:
    """For a finding's elements."""

    adjective: str
    verb: str
    opposite: str
    other: str  # what they are held to


def wording(finding: Finding) -> Wording:
    if finding.only_differs:
        return Wording("differing", "differs", "the same", "other run")
    return Wording("wrong", "is wrong", "right", "wanted")


def _exposed_by(finding: Finding) -> str:
    run = finding.exposed_by or (f"{finding.values} values" if finding.values else "")
    return f"the {finding.probe} probe{run and f' ({run})'}" if finding.probe else run


def element_row(finding: Finding, element: Element) -> tuple[str, str, str, str]:
    """An element's name, and what it got, wanted and was allowed."""
    name = f"{finding.buffer or ''}{index_name(finding.axes, element.index)}"
    return name, number(element.got), number(element.wanted), number(element.allowed, digits=3)


def worst_element(finding: Finding) -> str:
    if not finding.worst:
        return ""
    name, got, wanted, allowed = element_row(finding, finding.worst[0])
    return f"{name}: got {got}" + (f", {wording(finding).other} {wanted}, allowed {allowed}" if wanted else "")


def place_line(place: Place) -> str:
    where = _with_role(place)
    return one_line(f"{where}: {place.text.strip()}" if place.text else where)


def map_caption(case: Case, error_map: ErrorMap) -> str:
    finding, rows, columns = finding_of(case), error_map.rows_per_cell, error_map.columns_per_cell
    share = f"{percent(finding.wrong / finding.total)} of " if finding.total else ""
    pattern, verb = f": {finding.pattern}" if finding.pattern else "", wording(finding).verb
    if finding.axes and len(error_map.shape) == 2:
        size = _texture_size(finding, *error_map.shape[::-1])
        cell = counted(columns, "texel") + (f" wide and {rows:,} high" if rows * columns > 1 else "")
        return (
            f"In {case.id}, {share}{finding.buffer} ({size}) {verb}{pattern}."
            f" {_orientation(finding, error_map.layer)} A cell is {cell}, and one channel is enough to mark a texel."
        )
    shape = " x ".join(map(str, error_map.shape)) or "1"
    cell = counted(columns, "element") if rows == 1 else f"{rows:,} x {columns:,} elements"
    stacked = ", leading axes stacked as rows" if len(error_map.shape) > 2 else ""
    buffer = finding.buffer or "the output"
    return f"In {case.id}, {share}{buffer} ({shape}{stacked}) {verb}{pattern}. A cell is {cell}."


def pictures_caption(case: Case, pictures: Pictures) -> str:
    finding = finding_of(case)
    ranges = [
        f"{'Alpha runs' if each.is_alpha else 'Colours run'} from {each.black:.3g} (black) to {each.white:.3g}."
        for each in filter(None, (pictures, pictures.other))
    ]
    return " ".join(
        [
            f"{finding.buffer} ({_texture_size(finding, pictures.width, pictures.height)}) in {case.id}.",
            _orientation(finding, pictures.layer),
            *ranges,
            *([] if finding.axes else ["Alpha is left out."]),  # by 0.2.0
            f"NaN is magenta. The difference is red where a texel {wording(finding).verb}, and brighter the more so.",
        ]
    )


def _is_one_row(finding: Finding) -> bool:
    return finding.axes[:1] == ("x",)


def _texture_size(finding: Finding, width: int, height: int) -> str:
    return f"{width:,} wide" if _is_one_row(finding) else f"{width:,} wide, {height:,} high"


def _orientation(finding: Finding, layer: int | None) -> str:
    directions = "x runs to the right" + ("" if _is_one_row(finding) else " and y down")
    if layer is None:
        return f"Here {directions}."
    return f"This is {coordinate(finding.axes[0] if finding.axes else 'layer', layer)}, where {directions}."


def cell_level(cell: str) -> int:
    """0 where every element is right, up to 9 where all are wrong."""
    return "123456789".find(cell) + 1


@dataclass(frozen=True, slots=True)
class Mark:
    role: str
    start: int  # within the line as it is shown
    end: int


@dataclass(frozen=True, slots=True)
class Line:
    number: int
    text: str
    marks: tuple[Mark, ...]
    follows_gap: bool

    @property
    def pieces(self) -> list[tuple[str, bool]]:
        """The text, cut where a mark starts or ends, with whether each piece is marked."""
        cuts = sorted({0, len(self.text), *(cut for mark in self.marks for cut in (mark.start, mark.end))})
        return [
            (self.text[start:end], any(mark.start <= start < mark.end for mark in self.marks))
            for start, end in pairwise(cuts)
        ]


@dataclass(frozen=True, slots=True)
class Excerpt:
    """A finding's places in one file, as stretches of source with each place marked and labelled."""

    heading: str  # its places, as editors and terminals open them
    lines: list[Line]


def excerpts(finding: Finding, context_lines: int = CONTEXT_LINES) -> list[Excerpt]:
    by_file: dict[str, list[Place]] = defaultdict(list)
    for place in finding.places[:MAX_PLACES]:
        role = place.role or (_ROLES.get(finding.kind, "look here") if place.text else "")
        by_file[place.file].append(place.with_role(role))
    return [Excerpt(_heading(places), _source_lines(places, context_lines)) for places in by_file.values()]


def _excerpt_lines(finding: Finding) -> list[str]:
    text = []
    for excerpt in excerpts(finding, _TEXT_CONTEXT_LINES):
        text.append(f"Look at: {excerpt.heading}")
        width = max((len(str(line.number)) for line in excerpt.lines), default=0)
        for line in excerpt.lines:
            if line.follows_gap:
                text.append(f"  {'':>{width}} :")
            text.append(f"{'>' if line.marks else ' '} {line.number:>{width}} | {line.text}".rstrip())
            for mark in line.marks:
                text.append(f"  {'':>{width}} | {'':>{mark.start}}{'^' * max(1, mark.end - mark.start)} {mark.role}")
    return text


def _heading(places: Sequence[Place]) -> str:
    """A place whose line is not known has its role here."""
    names = (str(place) if place.text else _with_role(place) for place in places)
    return ", ".join(dict.fromkeys(map(one_line, names)))


def _source_lines(places: Sequence[Place], context_lines: int) -> list[Line]:
    marked: dict[int, list[Place]] = defaultdict(list)
    texts: dict[int, str] = {}
    for place in (place for place in places if place.text):
        marked[place.line].append(place)
        before = place.before[::-1][:context_lines]
        texts |= {place.line - distance: text for distance, text in enumerate(before, 1)}
        texts |= dict(enumerate(place.after[:context_lines], place.line + 1))
    texts |= {number: on_line[0].text for number, on_line in marked.items()}
    numbers = sorted(texts)
    for end in (0, -1):
        while numbers and numbers[end] not in marked and not texts[numbers[end]].strip():
            del numbers[end]
    shown = [_shown(texts[number]) for number in numbers]
    indent = min((len(text) - len(text.lstrip()) for text in shown if text.strip()), default=0)
    after_gap = {below for above, below in pairwise(numbers) if below > above + 1}
    return [_source_line(at, texts[at], marked.get(at, []), indent, at in after_gap) for at in numbers]


def _source_line(number: int, written: str, places: Sequence[Place], indent: int, follows_gap: bool) -> Line:
    text = _shown(written)[indent:].rstrip()
    starts = [max(0, len(_shown(written[: place.column - 1])) - indent) for place in places]
    if len(text) > _MAX_WIDTH + len("..."):  # minified, perhaps: keep the part around the first mark
        left = max(0, min(starts, default=0) - _MAX_WIDTH // 4)
        lead = "..." if left else ""
        text = lead + text[left : left + _MAX_WIDTH] + ("..." if left + _MAX_WIDTH < len(text) else "")
        starts = [start - left + len(lead) for start in starts]
    marks = []
    for place, start in zip(places, starts, strict=True):
        token = _TOKEN.search(text, start)
        marks.append(Mark(one_line(place.role, 200), *(token.span() if token else (len(text), len(text)))))
    return Line(number, text, tuple(sorted(dict.fromkeys(marks), key=lambda mark: mark.start)), follows_gap)


def _shown(text: str) -> str:
    return printable(text.removesuffix("\r")).replace("\n", " ").expandtabs(_TAB_WIDTH)


def race_divide(race: Race) -> str:
    if race.is_lost_update:
        return "an update is lost, with or without a barrier"
    if race.missing_barrier:
        wrong = f"; {race.wrong_barrier}() will not do" if race.wrong_barrier else ""
        return f"missing {race.missing_barrier}(){wrong}"
    return "no barrier parts workgroups" if race.crosses_workgroups else "one statement, so no barrier can part them"


def race_line(race: Race, access: Access) -> str:
    place = access.place
    return f"line {place.line}" if race.first.place.file == race.second.place.file else f"{place.file}:{place.line}"


def _race_lanes(race: Race) -> list[str]:
    """One lane for each invocation, with time running down and what should part them between."""
    names = [one_line(side.invocation, 60) for side in (race.first, race.second)]
    first, second = (
        one_line(f"{side.verb} {side.element}, {race_line(race, side)}", 120) for side in (race.first, race.second)
    )
    left, right = max(len(names[0]), len(first)), max(len(names[1]), len(second))
    rule = f"{f'-- {one_line(race_divide(race), 120)} --':-^{left + right + 3}}"
    head = f"{names[0]:<{left}} | {names[1]}"
    if race.missing_barrier:
        return [head, f"{first:<{left}} |", rule, f"{'':<{left}} | {second}"]
    return [head, f"{first:<{left}} | {second}", rule]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What a kind of finding means, for the reports and docs/findings.md. Its sentences mark code with backticks."""

    meaning: str
    as_warning: str = ""
    example: str
    language: str = "wgsl"
    fixes: tuple[str, ...]
    tolerate: str
    see: tuple[str, ...] = ()  # Markdown links within the manual


@functools.cache
def explanations() -> dict[Kind, Explanation]:
    import msgspec  # the action's launcher loads this module with no package installed

    content = Path(__file__).with_name("explanations.toml").read_bytes()
    return msgspec.toml.decode(content, type=dict[Kind, Explanation])
