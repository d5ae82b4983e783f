"""The notes on errors against WGSL's accuracy table, as one table in place of a line each."""

import math
from collections import defaultdict
from typing import NamedTuple

from gpureport.report.units import counted, percent
from gpureport.results.cases import Accuracy, accuracy_in
from gpureport.results.report import Report

TITLE = "Errors against what WGSL allows"


class AccuracyTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    summary: str  # for a table that is collapsed or left out


def accuracy_table(report: Report) -> AccuracyTable | None:
    measured = [(case.adapter, each) for case in report.cases for each in map(accuracy_in, case.notes) if each]
    if not measured:
        return None
    adapters = list(dict.fromkeys(adapter for adapter, _ in measured))
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for adapter, each in measured:
        cells[each.name][adapter] = _figures(each)
    adapter, worst = max(measured, key=lambda entry: _share(entry[1]))
    return AccuracyTable(
        ["Case", *adapters],
        [[name, *(row.get(adapter, "") for adapter in adapters)] for name, row in cells.items()],
        f"{TITLE}, in {counted(len(measured), 'case')}. The most is {_figures(worst)}, in {adapter}/{worst.name}.",
    )


def _share(accuracy: Accuracy) -> float:
    if not accuracy.error:
        return 0.0
    return accuracy.error / accuracy.allowed if accuracy.allowed and math.isfinite(accuracy.error) else math.inf


def _figures(accuracy: Accuracy) -> str:
    share = _share(accuracy)
    return f"{accuracy.error:.3g} of {accuracy.allowed:.3g}" + f" ({percent(share)})" * math.isfinite(share)
