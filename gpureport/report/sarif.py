"""gpureport.sarif: SARIF 2.1.0, for code scanning. Each fault of each kernel is one result, at however many sizes."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpureport.places import CALLER_ROLES, Place
from gpureport.report import causes, changes, evidence, overview
from gpureport.report.findings import grouped
from gpureport.report.patches import patches_in
from gpureport.report.text import clip, listed, one_line, printable
from gpureport.results.cases import MAX_PLACES, Case, CaseWarning, Finding, Told, kernel_of
from gpureport.results.identity import identity_of, marked_name, name_and_mark
from gpureport.results.kinds import Kind
from gpureport.results.report import Report

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MAX_RESULTS = 5000  # that GitHub shows
_MAX_NOTES = 1000
_Json = dict[str, Any]


def render(report: Report) -> bytes:
    faults = dict(_faults(report))
    worst_first = sorted(faults.items(), key=lambda fault: min(map(_rank, fault[1])))
    locator = _Locator()
    results = [_result(report, locator, *fault) for fault in worst_first[:_MAX_RESULTS]]
    notes = list(_notes(report, len(faults) - len(results)))[:_MAX_NOTES]
    run = {
        "tool": {
            "driver": {
                "name": "gpureport",
                "semanticVersion": report.gpureport,
                "rules": [_rule(kind) for kind in sorted({each["ruleId"] for each in results})],
            }
        },
        "invocations": [
            {
                "executionSuccessful": report.complete,
                "toolExecutionNotifications": [{"level": "note", "message": _message(each)} for each in notes],
            }
        ],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return (json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n").encode()


def _faults(report: Report) -> Iterator[tuple[str, list[tuple[Told, Case]]]]:
    """By fingerprint. A kernel's mark is in that only where its label is not enough, so that it outlasts an edit."""
    members = ((each, case) for case in report.cases for each in case.told)
    by_kernel = grouped(members, lambda each: (identity_of(each[0]), *name_and_mark(marked_name(*each, report.marks))))
    sharing = Counter((identity, label) for identity, label, _ in by_kernel)
    for (identity, label, mark), group in by_kernel.items():
        name = label + mark if sharing[identity, label] > 1 else label
        yield hashlib.sha256(ascii((astuple(identity), name)).encode()).hexdigest()[:32], group


def _rank(member: tuple[Told, Case]) -> tuple[bool, bool, int]:
    told, case = member
    return bool(told.reason), isinstance(told, CaseWarning), case.size


def _notes(report: Report, left_out: int) -> Iterator[str]:
    if left_out:
        yield f"{left_out:,} more results were left out for size. All are in report.json."
    yield from filter(None, [report.notice, changes.headline(report), overview.scope_of_verdict(report)])
    yield from (*overview.stale(report), *overview.not_covered(report), *overview.notes(report))


def _rule(kind: Kind) -> _Json:
    about = evidence.explanations()[kind]
    markdown = "\n".join([about.meaning, "", *(f"- {fix}" for fix in about.fixes), "", about.tolerate])
    return {
        "id": kind,
        "shortDescription": _message(re.split(r"(?<=\.) ", about.meaning)[0]),
        "fullDescription": _message(about.meaning),
        "help": {"text": _escaped(markdown), "markdown": _escaped(markdown)},
    }


def _result(report: Report, locator: "_Locator", fingerprint: str, members: list[tuple[Told, Case]]) -> _Json:
    told, case = min(members, key=_rank)
    first, *others = [each for each in told.places if each.line] or [Place(report.config or "gpureport.yml")]
    others += _other_calls(told, members)
    cases = list(dict.fromkeys(each.id for _, each in members))
    sentences = [f"{kernel_of(case)}: {told.message}."]
    if isinstance(told, Finding):
        sentences += [
            *(f"{label}: {text}." for label, text in causes.facts(told.inquiry, case.id)),
            evidence.fix_of(told),
        ]
    sentences += [f"Seen in {listed(cases, 3)}.", case.rerun and f"Rerun: {case.rerun}"]
    result: _Json = {
        "ruleId": told.kind,
        "level": "error" if isinstance(told, Finding) or (report.strict and not told.reason) else "warning",
        "message": _message(*sentences),
        "locations": [locator.location(first)],
        "relatedLocations": [locator.location(each) | {"id": number} for number, each in enumerate(others, 1)],
        "partialFingerprints": {"gpureport/v1": fingerprint},
        "suppressions": [],
    }
    for patch in patches_in([told] if isinstance(told, Finding) else []):
        result["message"]["text"] += f"\nPatch, saved as {patch.file}\n{_escaped(patch.shown)}\n"
        result["properties"] = {"diff": patch.diff}
    if report.against:
        result["baselineState"] = "new" if report.against.is_new(told, case) else "unchanged"
    if told.reason:
        is_comment = any(each.line is not None and each.place == told.accepted_at for each in report.acceptances)
        suppression: _Json = {"kind": "inSource" if is_comment else "external", "status": "accepted"}
        suppression["justification"] = printable(told.reason)
        if told.accepted_at and told.accepted_at.line:
            suppression["location"] = locator.location(told.accepted_at)
        result["suppressions"].append(suppression)
    return result


def _other_calls(shown: Told, members: list[tuple[Told, Case]]) -> list[Place]:
    """The program may dispatch one kernel from many places."""
    calls: dict[Place, Place] = {}
    for told, case in members:
        for each in told.places:
            if each.line and each.role in CALLER_ROLES and each not in shown.places:
                calls.setdefault(each.location, each.with_role(f"{each.role}, in {case.id}"))
    return list(calls.values())[:MAX_PLACES]


def _message(*sentences: str) -> _Json:
    return {"text": "\n".join(_escaped(one_line(each, 2000)) for each in sentences if each)}


def _escaped(text: str) -> str:
    """A reader takes braces for placeholders, and brackets before a parenthesis for a link."""
    return re.sub(r"[{}]", r"\g<0>\g<0>", text).replace("](", "] (")


class _Locator:
    """Code scanning wants paths from the root of the repository, and a report has them from the working folder."""

    def __init__(self) -> None:
        folders = (Path.cwd(), *Path.cwd().parents)
        self._root = next((each for each in folders if os.path.lexists(each / ".git")), Path.cwd())

    def location(self, place: Place) -> _Json:
        region: _Json = {"startLine": place.line, "startColumn": max(place.column, 1)}
        if place.text:
            region["snippet"] = {"text": printable(clip(place.text, 400))}
        location = {"physicalLocation": {"artifactLocation": {"uri": self._uri(place.file)}, "region": region}}
        return location | {"message": _message(place.role)} if place.role else location

    def _uri(self, file: str) -> str:
        """GitHub refuses a whole file for one address with a scheme of its own, so that of a page loses it."""
        path = Path(os.path.abspath(re.sub(r"^\w+://[^/]*/*", "", file) or "index.html"))
        if not path.is_relative_to(self._root):
            return path.as_uri()
        return quote(path.relative_to(self._root).as_posix(), errors="surrogateescape")
