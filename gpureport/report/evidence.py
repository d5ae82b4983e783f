"""What a finding says, in the same words and order in every format."""

import math
from collections.abc import Iterable

from gpureport.places import Place
from gpureport.report import excerpts, races
from gpureport.report.findings import FindingGroup, Group, WarningGroup, finding_of, is_led_by_smallest
from gpureport.report.plaintext import clip, listed, one_line
from gpureport.report.units import counted, number, percent
from gpureport.results.cases import Case, Element, ErrorMap, Finding, Pictures
from gpureport.results.kinds import Kind

MAX_DETAIL_CHARACTERS = 4000
MAX_COMMAND_CHARACTERS = 4000
DOCKER_PREFIX = 'docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work" -w /work IMAGE'
_TEXT_MAP_ROWS = 16
_ALL_WRONG_MAP_ROWS = 3


def kinds(group: Group) -> list[Kind]:
    if isinstance(group, WarningGroup):
        return [group.warning.kind]
    return list(dict.fromkeys(finding_of(case).kind for case in group.cases))


def kinds_in_words(group: Group) -> str:
    return " and ".join(kinds(group))


def title(group: Group) -> str:
    return group.lead.check if _is_of_whole_run(group) else f"{group.lead.check}: {kinds_in_words(group)}"


def _is_of_whole_run(group: Group) -> bool:
    return group.lead.is_run_error and group.lead.kind != "unchecked"


def extent(group: Group) -> str:
    """How widely the fault was seen."""
    if group.lead.is_run_error:
        return "the run as a whole" if _is_of_whole_run(group) else "in the captured program"
    return f"{counted(len(group.cases), 'case')} on {listed(group.adapters)}"


def in_brief(group: FindingGroup) -> str:
    lead = group.lead
    reason = f"{lead.reason}; " if lead.reason else ""
    cases = f" (in {listed([case.id for case in group.cases], limit=3)})" if lead.reason else ""
    others = "".join(f". {label}: {text}" for label, text in other_findings(group.cases))
    return f"{title(group)}, {extent(group)}: {reason}{lead.message}{cases}{others}"


def case_facts(group: Group) -> list[tuple[str, str]]:
    """The lead's id, and the other cases; those on its adapter go by shape alone."""
    lead, *others = group.cases
    if lead.is_run_error:
        return []
    if not others:
        return [("Case", lead.id)]
    shared = f"{lead.adapter}/{lead.check}"
    names = [case.id.removeprefix(shared * (case.check == lead.check)) or case.id for case in others]
    return [
        ("Smallest case" if is_led_by_smallest(group) else "Smallest case that shows the race", lead.id),
        ("Also at", listed(names)),
    ]


def other_findings(cases: Iterable[Case]) -> list[tuple[str, str]]:
    """Labelled sentences for the faults of these cases that do not follow from their first, each told once."""
    told: dict[object, tuple[str, str]] = {}
    for each in (finding for case in cases for finding in case.other_findings):
        label = f"Also {each.kind}" + (", which is known" if each.reason else "")
        where = f" ({', '.join(dict.fromkeys(map(str, each.places[:2])))})" if each.places else ""
        told.setdefault((each.kind, each.places[:1], each.buffer), (label, each.message + where))
    return list(told.values())


def group_facts(group: Group) -> list[tuple[str, str]]:
    return facts(group.finding) + (other_findings(group.cases) if isinstance(group, FindingGroup) else [])


def facts(finding: Finding) -> list[tuple[str, str]]:
    """Labelled sentences, leaving out what the message and the detail already say."""
    worst = "" if "; worst at [" in finding.message + finding.detail else worst_element(finding)
    advice = [("Usual fix", finding.fix), ("Why", finding.why), ("Exposed by", _exposed_by(finding))]
    result = [
        ("Wrong elements", f"{finding.wrong:,} of {finding.total:,}" if finding.wrong else ""),
        ("Pattern", finding.pattern),
        ("Worst", worst),
        ("Captured inputs", listed(finding.captured)),
    ]
    advice = [(label, text) for label, text in advice if text not in finding.message]
    return advice + [(label, text) for label, text in result if text not in finding.message + finding.detail]


def _exposed_by(finding: Finding) -> str:
    run = finding.exposed_by or (f"{finding.values} values" if finding.values else "")
    return f"the {finding.probe} probe{run and f' ({run})'}" if finding.probe else run


def element_row(finding: Finding, element: Element) -> tuple[str, str, str, str]:
    """An element's name, and what it got, wanted and was allowed."""
    name = f"{finding.buffer or ''}[{', '.join(map(str, element.index))}]"
    return name, number(element.got), number(element.wanted), number(element.allowed, digits=3)


def worst_element(finding: Finding) -> str:
    if not finding.worst:
        return ""
    name, got, wanted, allowed = element_row(finding, finding.worst[0])
    return f"{name}: got {got}" + f", wanted {wanted}, allowed {allowed}" * bool(wanted)


def place_line(place: Place) -> str:
    where = f"{place} ({place.role})" if place.role else str(place)
    return one_line(f"{where}: {place.text.strip()}" if place.text else where)


def docker_command(groups: Iterable[Group]) -> str:
    """The first rerun that is a command, as it is run in the image."""
    commands = (group.lead.rerun for group in groups if group.lead.rerun.startswith("gpureport "))
    return next((DOCKER_PREFIX + command.removeprefix("gpureport") for command in commands), "")


def map_caption(case: Case, error_map: ErrorMap) -> str:
    finding = finding_of(case)
    shape = " x ".join(map(str, error_map.shape)) or "1"
    rows, columns = error_map.rows_per_cell, error_map.columns_per_cell
    cell = counted(columns, "element") if rows == 1 else f"{rows:,} x {columns:,} elements"
    stacked = ", leading axes stacked as rows" if len(error_map.shape) > 2 else ""
    share = f"{percent(finding.wrong / finding.total)} of " if finding.total else ""
    pattern = f": {finding.pattern}" if finding.pattern else ""
    buffer = finding.buffer or "the output"
    return f"In {case.id}, {share}{buffer} ({shape}{stacked}) is wrong{pattern}. A cell is {cell}."


def pictures_caption(case: Case, pictures: Pictures) -> str:
    layer = "" if pictures.layer is None else f", layer {pictures.layer:,}"
    return (
        f"{finding_of(case).buffer} ({pictures.width:,} wide, {pictures.height:,} high{layer}) in {case.id}."
        f" Colours run from {pictures.black:.3g} to {pictures.white:.3g}, without alpha, and NaN is magenta."
        " The difference is red where any channel is wrong, and brighter the more so."
    )


def text_map(case: Case) -> tuple[str, str] | None:
    """A caption and the error map in a few lines."""
    full_map = finding_of(case).error_map
    if full_map is None:
        return None
    error_map = _fewer_rows(full_map)
    single = error_map.rows_per_cell * error_map.columns_per_cell == 1
    legend = "# wrong" if single else "1 to 8 ninths wrong, # all or nearly all wrong"
    rows = [row[:64].replace("9", "#") for row in error_map.cells]
    return map_caption(case, error_map), "\n".join([*rows, "", f". right, {legend}"])


def _fewer_rows(error_map: ErrorMap) -> ErrorMap:
    is_all_wrong = set("".join(error_map.cells)) == {"9"}
    step = math.ceil(len(error_map.cells) / (_ALL_WRONG_MAP_ROWS if is_all_wrong else _TEXT_MAP_ROWS))
    if step <= 1:
        return error_map
    bands = (error_map.cells[top : top + step] for top in range(0, len(error_map.cells), step))
    cells = tuple("".join(map(_blend, zip(*band, strict=False))) for band in bands)
    return ErrorMap(error_map.shape, error_map.rows_per_cell * step, error_map.columns_per_cell, cells)


def _blend(cells: tuple[str, ...]) -> str:
    # Rounded up, so that one wrong element still shows.
    return ".123456789"[math.ceil(sum(map(cell_level, cells)) / len(cells))]


def cell_level(cell: str) -> int:
    """0 where every element is right, up to 9 where all are wrong."""
    return "123456789".find(cell) + 1


def cause_lines(finding: Finding) -> list[str]:
    """The source, and a race's two sides."""
    source, race = excerpts.as_text(finding), races.as_text(finding.race) if finding.race else []
    return [*source, *[""] * bool(source and race), *race]


def describe(case: Case) -> list[str]:
    """The finding as plain lines, for JUnit and wherever else a case stands alone."""
    return _plain(finding_of(case), case, facts(finding_of(case)) + other_findings([case]), [])


def describe_group(group: Group) -> list[str]:
    """For the console and annotations."""
    return _plain(group.finding, group.lead, group_facts(group), case_facts(group)[:1])


def _plain(finding: Finding, case: Case, told: list[tuple[str, str]], cases: list[tuple[str, str]]) -> list[str]:
    lines = [one_line(finding.message, 2000), *cause_lines(finding), *[""] * bool(finding.race)]
    known = [("Known failure", case.reason)] * bool(case.reason and finding.kind == case.kind)
    lines += [f"{label}: {one_line(text, 1000)}" for label, text in known + told]
    if finding.detail:
        lines += clip(finding.detail, MAX_DETAIL_CHARACTERS).strip("\n").splitlines()
    lines += [f"{label}: {one_line(text)}" for label, text in [*cases, ("Saved", finding.saved or "")] if text]
    if case.rerun:
        lines.append(f"Rerun: {one_line(case.rerun, MAX_COMMAND_CHARACTERS)}")
    return lines
