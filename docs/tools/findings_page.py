"""Writes docs/findings.md from the explanations that the reports carry: python docs/tools/findings_page.py"""

import textwrap
from pathlib import Path

from gpureport.report.evidence import Explanation, explanations

PAGE = Path(__file__).parents[1] / "findings.md"
OPENING = """\
<!-- Made by docs/tools/findings_page.py from gpureport/report/explanations.toml. Edit that. -->

# Kinds of finding and warning

Every finding and warning has one of these kinds. `report.html` and `summary.md` carry the entries for the kinds that
they show. [Reports](reports.md#reading-a-finding) explains the parts of a finding.

A finding makes the run red, unless it is [accepted](accepting.md). A warning leaves the run green. With `--strict`,
every warning that is not accepted is red.

In the WGSL examples, `x` is an input and `y` an output of `n` elements, and `i` is the invocation's index.
"""


def wrapped(text: str, bullet: str = "") -> str:
    indents = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False, **indents)


def entry(kind: str, about: Explanation) -> str:
    blocks = [
        f"## {kind}",
        wrapped(about.meaning),
        about.as_warning and wrapped(f"**As a warning:** {about.as_warning}"),
        f"```{about.language}\n{about.example}\n```",
        "**Usual fixes:**",
        "\n".join(wrapped(fix, "- ") for fix in about.fixes),
        wrapped(f"**To tolerate it:** {about.tolerate}"),
        about.see and wrapped(f"More: {', '.join(about.see)}."),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def render() -> str:
    index = wrapped(" · ".join(f"[{kind}](#{kind})" for kind in explanations())) + "\n"
    return "\n".join([OPENING, index, *(entry(kind, about) for kind, about in explanations().items())])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
