"""A finding or a warning in summary.md, and the links between it and the table."""

import zlib

from gpureport.report import evidence
from gpureport.report.explanations import explanations
from gpureport.report.findings import FindingGroup, finding_of
from gpureport.report.markup import code_block, collapsed, escape, prose
from gpureport.report.outline import Entry
from gpureport.report.overview import Tone
from gpureport.report.plaintext import clip
from gpureport.results.kinds import Kind
from gpureport.results.report import Report

ICONS: dict[Tone, str] = {
    **{"passed": "✅", "failed": "❌", "error": "❌"},
    **{"known": "⚠️", "warning": "⚠️", "skipped": "⏭️"},
}


class Anchors:
    """GitHub puts its prefix on an id that lacks it, and not on a link. It shows many summaries on one page."""

    def __init__(self, report: Report) -> None:
        identity = ascii((report.machine, report.seconds, [case.id for case in report.cases[:100]]))
        self._prefix = f"user-content-{zlib.crc32(identity.encode()):08x}-"

    def target(self, name: str) -> str:
        return f'<a id="{self._prefix}{name}"></a>'

    def link(self, label: str, name: str) -> str:
        return f"[{label}](#{self._prefix}{name})"


def render_entry(entry: Entry, anchors: Anchors) -> str:
    group, finding = entry.group, entry.group.finding
    facts = [(label, prose(text)) for label, text in evidence.group_facts(group)]
    names = [*evidence.case_facts(group), ("Saved", finding.saved or "")]
    facts += [(label, escape(text)) for label, text in names if text]
    cause, rerun = "\n".join(evidence.cause_lines(finding)), group.lead.rerun
    links = [anchors.link(f"About {kind}", f"about-{kind}") for kind in evidence.kinds(group)]
    links += [] if group.lead.is_run_error else [anchors.link("Back to the table", "checks")]
    blocks = [
        anchors.target(entry.anchor),
        f"#### {ICONS[entry.tone]} {escape(evidence.title(group), 200)} ({escape(evidence.extent(group))})",
        prose(finding.message, 2000),
        cause and code_block(cause),
        "\n".join(f"- **{label}:** {text}" for label, text in facts),
        finding.detail and code_block(clip(finding.detail, evidence.MAX_DETAIL_CHARACTERS)),
        rerun and f"Rerun:\n\n{code_block(clip(rerun, evidence.MAX_COMMAND_CHARACTERS), 'sh')}",
        _error_map(group) if isinstance(group, FindingGroup) else "",
        " · ".join(links),
    ]
    return "\n\n".join(filter(None, blocks))


def _error_map(group: FindingGroup) -> str:
    case = group.clearest
    if not (drawn := evidence.text_map(case)):
        return ""
    caption, cells = drawn
    worst = "" if case is group.lead else evidence.worst_element(finding_of(case))
    return f"{escape(caption + f' The worst there is {worst}.' * bool(worst))}\n\n{code_block(cells)}"


def render_kind(kind: Kind, anchors: Anchors) -> str:
    about = explanations()[kind]
    blocks = [
        prose(about.meaning),
        about.as_warning and f"**As a warning:** {prose(about.as_warning)}",
        code_block(about.example, about.language),
        "\n".join(f"- {prose(fix)}" for fix in about.fixes),
        f"**To tolerate it:** {prose(about.tolerate)}",
    ]
    return f"{anchors.target(f'about-{kind}')}\n\n{collapsed(kind, *filter(None, blocks))}"
