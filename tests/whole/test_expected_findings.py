"""Every word of what the corpus and the cases are told, kept in an expected.txt beside their kernels.

They run on the simulator, whose results are the same on any machine. After a change that is meant, write the files
again and read the diff: UPDATE_EXPECTED=1 scripts/test tests/whole/test_expected_findings.py
"""

import os
from collections import Counter
from pathlib import Path

import pytest
from corpus_samples import FAULTS, FOLDERS, NEEDS_ITS_LARGE_SHAPE, sample, twin

from gpureport.errors import ConfigError, display_path
from gpureport.report.findings import group_findings, group_known, group_skips, group_warnings

CASES = Path(__file__).parent.parent / "cases"
PROJECTS = {str(path.parent.relative_to(CASES)): path for path in sorted(CASES.rglob("gpureport.yml"))}
ON_SIMULATOR = {"use": ["simulator"], "timeout_s": 600}  # so that a busy machine cuts nothing short
FIELDS = ("message", "detail", "probe", "exposed_by", "why", "fix", "symptoms")


def told_of(finding):
    changed = [line for line in finding.diff.splitlines()[2:] if line.startswith(("+", "-"))]
    yield from (f"  {name}: {value}".replace("\n", "\n    ") for name in FIELDS if (value := getattr(finding, name)))
    yield from (f"  diff: {line}" for line in changed)
    if inquiry := finding.inquiry:
        yield from [f"  cause: {clue.text}" for clue in inquiry.clues] or [f"  no cause: {inquiry.why_none}"]
    yield from (f"  at {place} ({place.role}): {place.text.strip()}".rstrip() for place in finding.places)


def told(report):
    for check in dict.fromkeys(case.check for case in report.cases):
        cases = [case for case in report.cases if case.check == check]
        counts = Counter(case.status for case in cases)
        yield f"{check}: {', '.join(f'{count} {status}' for status, count in sorted(counts.items()))}"
        for group in (*group_findings(cases), *group_known(cases)):
            for finding in group.lead.findings:
                yield f"{group.lead.status} {finding.kind} in {group.lead.id}"
                yield from told_of(finding)
        for group in group_warnings(cases):
            yield f"warning {group.finding.kind} in {group.lead.id}"
            yield from told_of(group.finding)
        yield from (f"skipped {group.lead.id}: {group.lead.message}" for group in group_skips(cases))
        yield from sorted({f"note: {note}" for case in cases for note in case.notes})
        yield from sorted({f"left out of {probe}: {why}" for case in cases for probe, why in case.not_applied.items()})
        yield ""


def assert_as_expected(text, folder):
    if os.environ.get("UPDATE_EXPECTED"):
        (folder / "expected.txt").write_text(text, encoding="utf-8", newline="\n")
    assert text == (folder / "expected.txt").read_text(encoding="utf-8")


def without_folder(lines, folder):
    return "\n".join(lines).replace(f"{display_path(folder)}/", "").replace(f"{folder}/", "")


@pytest.mark.parametrize("name", PROJECTS)
def test_case(run_config, name):
    try:
        lines = list(told(run_config(PROJECTS[name], **ON_SIMULATOR)))
    except ConfigError as error:
        lines = [f"refused: {error}", ""]
    assert_as_expected(without_folder(lines, CASES / name), CASES / name)


@pytest.mark.parametrize("name", FOLDERS)
def test_corpus(run_sample, tmp_path, name):
    titles = [title for title in FAULTS if title.startswith(f"{name}/") and title not in NEEDS_ITS_LARGE_SHAPE]
    texts = []
    for number, (title, each) in enumerate({name: sample(name), **{title: twin(title) for title in titles}}.items()):
        lines = [f"== {title}", *told(run_sample(each, **ON_SIMULATOR))]
        texts.append(without_folder(lines, tmp_path / f"sample{number}"))
    assert_as_expected("\n".join(texts), FOLDERS[name])
