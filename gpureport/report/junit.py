"""junit.xml, in the form that Jenkins' junit-10.xsd and the common readers all accept.

The schema allows no `file` or `line` on a case. So the file goes on the suite, and the line into the failure's text.
"""

import re
import zlib
from collections.abc import Sequence
from pathlib import PurePosixPath
from xml.etree import ElementTree

import junit_xml

from gpureport.places import Place
from gpureport.report import changes, evidence
from gpureport.report.findings import Outline, finding_of, grouped
from gpureport.report.overview import remarks_on_pass, stale
from gpureport.report.text import one_line, printable
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case
from gpureport.results.report import Report

# Some readers drop all but ASCII letters and digits, so that "a=-1" becomes "a=1", and lose the duplicate.
_PUNCTUATION = re.compile(r"[^0-9a-z]+")
_LOST_WITH_PUNCTUATION = re.compile(r"[^ -~]|=[^0-9A-Za-z]")


def render(report: Report) -> bytes:
    adapters = {adapter.label: adapter for adapter in report.adapters}
    by_adapter = grouped(report.cases, lambda case: case.adapter)
    outline, names = Outline(report), _names(report.cases)
    brought = (f"{label}: {text}" for label, text in changes.lines(report))
    said = (changes.headline(report), *brought, *stale(report), *report.notes)
    remarks = "\n".join(filter(None, [report.notice, *(one_line(each, 2000) for each in said)]))
    root = ElementTree.Element("testsuites", name="gpureport")
    # Side by side under one name: one reader misses nested suites, and another has the name in a test's identity.
    for label in dict.fromkeys([*adapters, *by_adapter]):
        for file, cases in _by_file(by_adapter.get(label, [])).items():
            tests = [_test_case(case, names[case.id], outline) for case in cases]
            root.append(_suite(report, label, adapters.get(label), file, tests, remarks))
    for total in ("tests", "failures", "errors"):
        root.set(total, str(sum(int(suite.attrib[total]) for suite in root)))
    root.set("time", f"{sum(case.seconds for case in report.cases):.3f}")
    for element in root.iter():  # ElementTree escapes markup, but lets through characters that XML forbids
        element.attrib = {key: printable(value) for key, value in element.attrib.items()}
        element.text = element.text and printable(element.text)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'.encode()


def _names(cases: Sequence[Case]) -> dict[str, str]:
    """Each case's id, with a checksum of that id where such a reader could confuse it with another."""
    return {
        case.id: f"{case.id} #{zlib.crc32(ascii(case.id).encode()):08x}"
        if len(alike) > 1 or _LOST_WITH_PUNCTUATION.search(case.id)
        else case.id
        for alike in grouped(cases, lambda case: _PUNCTUATION.sub("-", case.id.lower()).strip("-")).values()
        for case in alike
    }


def _by_file(cases: list[Case]) -> dict[str | None, list[Case]]:
    """A red case's own file. The others join the first of those, so that most adapters stay one suite."""
    first = next((case for case in cases if case.is_red), None)

    def file_of(case: Case) -> str | None:
        place = first and _place_of(case if case.is_red else first)
        return place.file if place else None

    return grouped(cases, file_of) or {None: []}


def _test_case(case: Case, name: str, outline: Outline) -> junit_xml.TestCase:
    # Jenkins reads the class name as package.class, split at the last dot.
    classname = ".".join(part.replace(".", "_") for part in (case.adapter, case.check))
    link = next((part.link() for part in outline.of_case(case)), "")
    more = [f"More: {link}"] if link else []
    remarks = _remarks(case, more if case.status == "passed" else [])
    test = junit_xml.TestCase(name, classname=classname, elapsed_sec=case.seconds, stdout=remarks)
    if case.status == "passed":
        return test
    # junit-xml writes a failure with no message as a pass.
    message = one_line(case.message or finding_of(case).message, 2000) or case.status
    if case.status == "known":
        message = f"known failure ({one_line(case.reason or 'tolerated')}): {message}"
    lines = evidence.describe(case) + more
    if place := _place_of(case):
        lines += _stack_frames(place)
    body = "\n".join(lines if lines[0] == message else [message, *lines])
    if case.status == "failed":
        test.add_failure_info(message, body, case.kind)
    elif case.status == "error":
        test.add_error_info(message, body, case.kind)
    else:
        test.add_skipped_info(message, body)
    return test


def _remarks(case: Case, more: list[str]) -> str:
    lines = []
    for warning in case.warnings:
        lines.append(f"warning ({one_line(warning.kind)}): {one_line(warning.message, 2000)}")
        lines += evidence.cause_lines(warning.as_finding())
    lines += [f"accepted warning ({one_line(each.reason)}): {one_line(each.message, 2000)}" for each in case.accepted]
    lines += more
    lines += remarks_on_pass(case) if case.status == "passed" else []
    return "\n".join([*lines, *map(one_line, case.notes)])


def _place_of(case: Case) -> Place | None:
    """The first in the project, where there is one: a built-in shader has an absolute path."""
    places = finding_of(case).places
    return min(places, key=lambda place: PurePosixPath(place.file).is_absolute(), default=None)


def _stack_frames(place: Place) -> list[str]:
    """The place as Java and Node print one, for readers that parse those. One takes the last mention of the file."""
    path = PurePosixPath(place.file)
    java = f"    at {'.'.join([*path.parent.parts, 'Kernel'])}({path.name}:{place.line})"
    node = f"    at kernel ({place.file}:{place.line}:{place.column})"
    return [java, node] if path.parent.parts and not path.is_absolute() else [node]


def _suite(
    report: Report, label: str, adapter: Adapter | None, file: str | None, tests: list[junit_xml.TestCase], remarks: str
) -> ElementTree.Element:
    properties = {"notice": report.notice} if report.notice else {}
    properties["seed"] = str(report.seed)
    if report.budget != 1:
        properties["budget"] = f"{report.budget:g}"
    if adapter:
        properties.update(
            adapter=adapter.name, device_type=adapter.device_type, backend=adapter.backend, driver=adapter.driver
        )
    built = junit_xml.TestSuite(label, tests, file=file, properties=properties, stdout=remarks)
    suite: ElementTree.Element = built.build_xml_doc()
    # The schema has no "disabled" and allows three decimals; one reader shows a missing time as NaN.
    del suite.attrib["disabled"]
    for element in (suite, *suite.iter("testcase")):
        element.set("time", f"{float(element.get('time', 0)):.3f}")
    return suite
