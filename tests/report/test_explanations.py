import re
import runpy
from pathlib import Path
from typing import get_args

import pytest
from sanitized_checks import kernel

from gpureport.report.evidence import explanations
from gpureport.results.kinds import Kind

DOCS = Path(__file__).parents[2] / "docs"
COPY = "if (i < n) { y[i] = x[i]; }"
# The rest of a check around each example, which stands for EXAMPLE.
SETTINGS = {
    "mismatch": {},
    "unwritten": {},
    "input-changed": {},
    "out-of-bounds": {},
    "race": {"top": "var<workgroup> tile: array<u32, 64>;", "expect": "x[::-1]", "n": 64},
    "uninitialised": {},
    "deadlock": {"body": "var sum = 0u;\nEXAMPLE\nif (i < n) { y[i] = sum; }"},
    "portability": {},
    "limit": {"top": "EXAMPLE", "body": f"big[i] = 0u; {COPY}"},
    "compile": {},
}


def test_every_kind_is_explained():
    assert set(explanations()) == set(get_args(Kind))


def test_the_manual_says_what_the_reports_say():
    made = runpy.run_path(str(DOCS / "tools/findings_page.py"))["render"]()
    assert (DOCS / "findings.md").read_text(encoding="utf-8") == made, "run docs/tools/findings_page.py"
    for page, anchor in re.findall(r"\]\(([\w-]+\.md)#?([\w-]*)\)", made):
        headings = re.findall("^#+ (.*)", (DOCS / page).read_text(encoding="utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("kind", SETTINGS)
def test_the_example_has_its_kind_and_can_be_tolerated(run_sample, kind):
    keys = {"body": "EXAMPLE", "top": "", "expect": "x", "n": 7, "values": "uniform", **SETTINGS[kind]}
    body, top = (keys.pop(part).replace("EXAMPLE", explanations()[kind].example) for part in ("body", "top"))
    sample = kernel(f"let i = g.x;\n{body}", top=top, known=[{"kind": kind, "reason": "an example"}], **keys)
    if kind == "input-changed":
        sample = sample.edited("<storage, read>", "<storage, read_write>")
    case = run_sample(sample).cases[0]
    assert (case.kind, case.status) == (kind, "known"), case.message
