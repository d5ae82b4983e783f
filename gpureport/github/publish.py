"""Shows how a step ended: outputs, the step summary and annotations."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from gpureport.errors import ConfigError
from gpureport.github.commands import Annotation
from gpureport.github.inputs import Inputs
from gpureport.github.runner import Runner
from gpureport.places import Place
from gpureport.report import evidence
from gpureport.report.console import echo
from gpureport.report.files import clear_all_but_input, clear_reports
from gpureport.report.findings import Group
from gpureport.report.outline import Entry, Outline
from gpureport.report.overview import count_statuses
from gpureport.report.plaintext import clip, printable
from gpureport.results.cases import Case
from gpureport.results.kinds import Kind, Status
from gpureport.results.report import Report

MAX_ANNOTATIONS = 10  # GitHub's limit for each level in a step
_COUNT_OUTPUTS: dict[str, Status] = {
    "passed": "passed",
    "failed": "failed",
    "errors": "error",
    "skipped": "skipped",
    "known": "known",
}
_PATH_OUTPUTS = {
    "out-path": "",
    "junit-path": "junit.xml",
    "summary-path": "summary.md",
    "json-path": "report.json",
    "html-path": "report.html",
}


def publish_report(runner: Runner, report: Report, out: Path) -> None:
    paths = {name: runner.relative(out / file) or str((out / file).absolute()) for name, file in _PATH_OUTPUTS.items()}
    runner.set_outputs({"verdict": "passed" if report.passed else "failed", **_counts(report.cases), **paths})
    runner.add_summary((out / "summary.md").read_bytes())
    if report.notice:
        runner.annotate(Annotation("None of your shaders ran", report.notice, level="notice"))
    outline = Outline(report)
    warnings = [entry for entry in outline.warnings if not _was_made_red(entry.group)]
    kinds = dict.fromkeys(kind for entry in outline.red + warnings for kind in evidence.kinds(entry.group))
    if runner.manual and kinds:
        links = ", ".join(f"[{kind}]({_manual_entry(runner, kind)})" for kind in kinds)
        runner.add_summary(f"\nIn the manual: {links}.\n".encode())
    for entry in outline.red[:MAX_ANNOTATIONS] + warnings[:MAX_ANNOTATIONS]:
        runner.annotate(_annotation(runner, entry, paths["html-path"]))


def run_or_refuse(work: Callable[[Runner, Inputs], int], runner: Runner, inputs: Inputs) -> int:
    try:
        return work(runner, inputs)
    except ConfigError as error:
        return publish_refusal(runner, inputs, error)
    except KeyboardInterrupt:
        return publish_refusal(runner, inputs, ConfigError("the step was cancelled before any check ran"))


def publish_refusal(runner: Runner, inputs: Inputs, error: ConfigError) -> int:
    """Say why nothing ran, and return the exit code for that."""
    if inputs.merges(inputs.out / "report.json"):
        clear_all_but_input(inputs.out)
    else:
        clear_reports(inputs.out, keep=[Path(path) for name, path in inputs.paths() if name == "baseline"])
    text = printable(clip(f"{error}\n{error.detail}".strip(), 20_000))
    echo(f"error: {text}", error=True)
    runner.set_outputs({"verdict": "error", **_counts(()), **dict.fromkeys(_PATH_OUTPUTS, "")})
    fence = "`" * (1 + max(map(len, ["``", *re.findall("`+", text)])))
    runner.add_summary(f"## gpureport could not run\n\n{fence}text\n{text}\n{fence}\n".encode())
    location = _first_in_workspace(runner, [error.location] if error.location else [])
    runner.annotate(Annotation("gpureport could not run", text, location))
    return 2


def _counts(cases: tuple[Case, ...]) -> dict[str, str]:
    counts = count_statuses(cases)
    return {
        "total": str(len(cases)),
        **{name: str(counts[status]) for name, status in _COUNT_OUTPUTS.items()},
        "warnings": str(sum(len(case.warnings) for case in cases)),
    }


def _annotation(runner: Runner, entry: Entry, page: str) -> Annotation:
    group = entry.group
    more = [f"More: {link}"] if (link := entry.link(page)) else []
    more += [f"About {kind}: {_manual_entry(runner, kind)}" for kind in evidence.kinds(group) if runner.manual]
    return Annotation(
        f"{evidence.title(group)} ({evidence.extent(group)})",
        "\n".join([*evidence.describe_group(group), *more]),
        _first_in_workspace(runner, group.finding.places),
        level="error" if entry.is_red else "warning",
    )


def _manual_entry(runner: Runner, kind: Kind) -> str:
    return f"{runner.manual}/findings.md#{kind}"


def _was_made_red(warning: Group) -> bool:
    """Under `strict` it is the finding itself, and has an annotation as that."""
    return warning.lead.is_red and warning.lead.message == warning.finding.message


def _first_in_workspace(runner: Runner, locations: Iterable[Place]) -> Place | None:
    """A built-in shader is no file of the repository, so GitHub could not show it."""
    for location in locations:
        if file := runner.relative(location.file):
            return Place(file, location.line, location.column)
    return None
