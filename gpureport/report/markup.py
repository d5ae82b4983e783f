"""Text as Markdown in which it stays text."""

import html
import re

from gpureport.report.text import code_spans, one_line, printable

_ENTITIES = {"&": "&amp;", "<": "&lt;"}
# Only what Markdown would act on, so that `rms_norm[n=3]` still reads well in the raw file.
_MARKUP = re.compile(
    r"""[&<\\`*~|$]
    | (?<![^\W_])_ | _(?![^\W_])  # emphasis, which an underscore inside a word cannot start
    | (?<=\])[(\[] | :(?=//)      # links
    | ^[-+=>#\[] | \#$            # the start of a block, or the end of a heading
    """,
    re.VERBOSE,
)
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?:\s|$))")


def escape(text: str, limit: int = 1000) -> str:
    """One line that renders as the text itself, in a paragraph, a heading or a table's cell."""
    return _escaped(one_line(text, limit))


def prose(advice: str, limit: int = 1000) -> str:
    """As `escape`, but what stands in backticks is code. Not for a table's cell."""
    return "".join(f"`{text}`" if is_code else _escaped(text) for text, is_code in code_spans(one_line(advice, limit)))


def _escaped(text: str) -> str:
    escaped = _MARKUP.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), text)
    return _LIST_NUMBER.sub(r"\g<0>\\", escaped)


def code_block(text: str, language: str = "text") -> str:
    text = printable(text).strip("\n")
    fence = _fence_around(text, least=3)
    return f"{fence}{language}\n{text}\n{fence}"


def code_span(text: str, limit: int) -> str:
    text = one_line(text, limit)
    fence = _fence_around(text, least=1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _fence_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def collapsed(summary: str, *blocks: str) -> str:
    return "\n\n".join([f"<details><summary>{html.escape(one_line(summary))}</summary>", *blocks, "</details>"])
