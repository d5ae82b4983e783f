"""Deletes each barrier and each bounds check of the built-in kernels in turn, and expects a finding at its line."""

import re
import shutil
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from proofs import open_kinds, proof_of

from gpureport.config.loader import CATALOG, builtin_config
from gpureport.plan.cases import plan_cases
from gpureport.plan.kernels import load_kernel
from gpureport.plan.request import CaseRequest
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.runner.messages import Done, Task
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.tokens import tokenize

CASES_TRIED = 3
VALUES = ("uniform", "wide", "negative")

NEVER_STORED = "the stray load reaches only results that are never stored"
TIMES_ZERO = "the stray load is multiplied by zero, and the buffer holds only finite numbers"
HARMLESS = {
    "attention.wgsl main: lane < keys": "the scores of later keys are never read",
    "attention.wgsl main: column < p.dim": NEVER_STORED,
    "matmul.wgsl small: id.y < p.m": NEVER_STORED,
    "matmul.wgsl small: id.x < p.n": NEVER_STORED,
    "matmul.wgsl small: start + lane.x < p.k": TIMES_ZERO,
    "matmul.wgsl small: start + lane.y < p.k": TIMES_ZERO,
    "matmul.wgsl large: min(rows, vec4u(p.m - 1u))": NEVER_STORED,
    "matmul.wgsl large: min(columns, vec4u(p.n - 1u))": NEVER_STORED,
    "matmul.wgsl large: start + lane.x < p.k": TIMES_ZERO,
    "matmul.wgsl large: start + lane.y < p.k": TIMES_ZERO,
    "matvec_rows.wgsl main: row < p.rows": NEVER_STORED,
    "prefix_sum.wgsl element: i >= n": NEVER_STORED,
    "prefix_sum.wgsl scan_totals: start + lane < blocks": NEVER_STORED,
    "rms_norm.wgsl clamped: min(first + FOUR, vec4u(p.cols - 1u))": TIMES_ZERO,
    "transpose.wgsl main: load.y < p.rows": NEVER_STORED,
    "transpose.wgsl main: load.x < p.cols": NEVER_STORED,
}
TIE_BREAKER = "argmax.wgsl better: b.column < a.column"  # any of the tied columns is right
# These guard no access, so without them only the arithmetic is wrong.
ARITHMETIC = {
    "activation.wgsl gelu: clamp(0.7978845608 * (v + 0.044715 * v * v * v), -10.0, 10.0)",
    "activation.wgsl silu: v < 0.0",
    "argmax.wgsl better: b.value > a.value",
    "rms_norm.wgsl inside: first + FOUR < vec4u(p.cols)",
    "softmax.wgsl inside: first + FOUR < vec4u(p.cols)",
}
# These return an index, and their callers make the access.
ACCESS_BY_CALLER = {
    "rms_norm.wgsl clamped: min(first + FOUR, vec4u(p.cols - 1u))": "x[",
    "softmax.wgsl clamped: min(first + FOUR, vec4u(p.cols - 1u))": "x[",
}

OPERAND_EDGES = {",", ";", "=", "&&", "||", "if", "return", "{", "}"}


@dataclass(frozen=True)
class Deletion:
    file: str
    function: str
    label: str
    mutant: str
    line: int
    block: range  # the lines of the braces around it
    is_in_loop: bool

    @property
    def name(self):
        return f"{self.file} {self.function}: {self.label}"


def text_of(source, tokens):
    return source.text[tokens[0].start : tokens[-1].end] if tokens else ""


def operand_edge(tokens, index, step):
    """The index of the last token of the operand that lies in the direction of `step`."""
    deeper, shallower = ("([", ")]")[::step]
    depth = 0
    while True:
        text = tokens[index + step].text
        if not depth and (text in OPERAND_EDGES or text in shallower):
            return index
        depth += (text in deeper) - (text in shallower)
        index += step


def comparison_at(source, tokens, index):
    """A comparison made to let everything through. Unlike a template's bracket, its operator stands between spaces."""
    operator = source.text[tokens[index].start - 1 :].split(" ", 2)
    if operator[0] or operator[1] not in ("<", "<=", ">", ">="):
        return None
    first, last = operand_edge(tokens, index, -1), operand_edge(tokens, index + (operator[1] == ">="), 1)
    if tokens[first - 1].text == ";":  # the loop's own count, without which it would never end
        return None
    rest = [token.text for token in tokens[last:]]
    opening = next(place for place, text in enumerate(rest) if text in ("{", ";"))
    is_exit = rest[opening] == "{" and rest[opening + 1] in ("return", "break", "continue")
    # An operand compared with itself has the right type for vectors too.
    left = text_of(source, tokens[first:index])
    return first, last, f"({left}) {'!=' if is_exit else '=='} ({left})"


def call_at(source, tokens, index):
    name = tokens[index].text
    if name not in ("workgroupBarrier", "storageBarrier", "workgroupUniformLoad", "min", "clamp"):
        return None
    last = first_end = operand_edge(tokens, index + 1, 1)
    while tokens[last + 1].text == ",":
        last = operand_edge(tokens, last + 1, 1)
    argument = text_of(source, tokens[index + 2 : first_end + 1])
    return index, last + 1, argument and f"({'*' * (name == 'workgroupUniformLoad')}{argument})"


def block_around(source, tokens, index):
    def edge(step):
        at, depth = index, 0
        while depth >= 0:
            at += step
            depth += {"{": step, "}": -step}.get(tokens[at].text, 0)
        return source.place(tokens[at].start)

    opening = edge(-1)
    return range(opening.line, edge(1).line + 1), opening.text.strip().startswith("for")


def deletions_in(source, file):
    tokens, function, seen = tokenize(source), "", Counter()
    for index, token in enumerate(tokens):
        if token.text == "fn":
            function = tokens[index + 1].text
        if edit := call_at(source, tokens, index) or comparison_at(source, tokens, index):
            first, last, replacement = edit
            label = text_of(source, tokens[first : last + 1])
            seen[function, label] += 1
            label += f" #{seen[function, label]}" * (seen[function, label] > 1)
            mutant = source.text[: tokens[first].start] + replacement + source.text[tokens[last].end :]
            line = source.place(token.start).line
            yield Deletion(file, function, label, mutant, line, *block_around(source, tokens, index))


DELETIONS = [each for path in sorted(CATALOG.glob("*.wgsl")) for each in deletions_in(Source.read(path), path.name)]


@cache
def cases_by_function():
    """The shipped f32 cases that run each function of each file, largest first."""
    cases = {}
    for case in sorted(plan_cases(builtin_config()), key=lambda case: -case.elements):
        if case.shape.get("type", "f32") == "f32":
            kernels = [load_kernel(Scope(case.check, case.shape), step) for step in case.check.passes]
            files = {Path(place.file).name for kernel in kernels for place in kernel.module.source.origins}
            names = {function.name for kernel in kernels for function in kernel.functions}
            for key in ((file, name) for file in files for name in names):
                cases.setdefault(key, []).append(case)
    return cases


def cases_without(pool, deletion, folder):
    for path in CATALOG.glob("*.wgsl"):
        shutil.copy(path, folder)
    (folder / deletion.file).write_text(deletion.mutant, encoding="utf-8")
    cases = cases_by_function().get((deletion.file, deletion.function))
    assert cases, "no shipped shape runs this function"
    for planned in cases[:CASES_TRIED]:
        passes = tuple(replace(step, wgsl=folder / step.wgsl.name) for step in planned.check.passes)
        check = replace(planned.check, passes=passes, probes=("sanitize", "math"), values=VALUES)
        request = CaseRequest(check.name, planned.shape, "lavapipe")
        outcome = pool.call(Task("gpureport.case.pipeline:run_case", (check, request), adapter="lavapipe"))
        assert isinstance(outcome, Done), outcome.message
        # A mutant that does not compile, or is skipped, would prove nothing either way.
        assert outcome.value.case.status in ("passed", "failed"), outcome.value.case.message
        if shown := {each.kind for each in outcome.value.case.told} & {"race", "out-of-bounds"}:
            assert shown <= open_kinds(proof_of(check, [planned.shape], has_sweeps=False)), "a proof is wrong"
        if deletion.label.startswith("workgroupBarrier") and outcome.value.case.is_red:
            assert re.search(r"^\+.*workgroupBarrier", patch_for(pool, check, request, outcome.value), re.MULTILINE)
        yield outcome.value.case


def patch_for(pool, check, request, outcome):
    arguments = outcome.case.finding, outcome.proposals[0], [(check, request, outcome.case)], float("inf")
    tried = pool.call(Task("gpureport.case.trying_fixes:try_fixes", arguments, adapter="lavapipe")).value
    return tried.diff if tried else ""


def names_what_it_guarded(deletion, places):
    if deletion.name in ACCESS_BY_CALLER:
        return ACCESS_BY_CALLER[deletion.name] in places[0].text
    lines = [place.line for place in places if Path(place.file).name == deletion.file and place.line in deletion.block]
    if not deletion.label.startswith("workgroup"):
        return any(line >= deletion.line for line in lines)
    return bool(lines) and (deletion.is_in_loop or min(lines) < deletion.line <= max(lines))


@pytest.mark.parametrize("deletion", DELETIONS, ids=lambda deletion: deletion.name)
def test_a_deletion_is_caught_at_its_line_unless_it_is_harmless(deletion, pool, tmp_path):
    cases = cases_without(pool, deletion, tmp_path)
    if deletion.name in HARMLESS or deletion.name == TIE_BREAKER:
        cases = list(cases)
        assert [case.message for case in cases if case.is_red] == []
        warned = any(names_what_it_guarded(deletion, each.places) for case in cases for each in case.warnings)
        assert warned == (deletion.name != TIE_BREAKER)
        return
    red = next((case for case in cases if case.is_red), None)
    assert red, "every case passed: mend the shapes or the probes, or say under HARMLESS why that is right"
    if deletion.name not in ARITHMETIC:
        assert red.kind in (("race",) if deletion.label.startswith("workgroup") else ("race", "out-of-bounds"))
        assert names_what_it_guarded(deletion, red.finding.places), red.finding.places


def test_every_listed_deletion_still_exists():
    assert {*HARMLESS, *ARITHMETIC, *ACCESS_BY_CALLER, TIE_BREAKER} <= {deletion.name for deletion in DELETIONS}


def test_the_walk_finds_each_kind_of_guard():
    shader = """fn main() {
        if (i >= n) { return; }
        for (var j = 0u; j < 4u && at[j] < n; j++) { a[min(j, n - 1u)] = vec2<f32>(b >> 1u); }
        workgroupBarrier(); // workgroupBarrier();
        let first = workgroupUniformLoad(&s[0]);
    }"""
    expected = [
        ("i >= n", "(i) != (i)"),
        ("at[j] < n", "(at[j]) == (at[j])"),
        ("min(j, n - 1u)", "(j)"),
        ("workgroupBarrier()", ""),
        ("workgroupUniformLoad(&s[0])", "(*&s[0])"),
    ]
    found = [(each.label, each.mutant) for each in deletions_in(Source.of(shader, "a.wgsl"), "a.wgsl")]
    assert found == [(guard, shader.replace(guard, stand_in, 1)) for guard, stand_in in expected]
