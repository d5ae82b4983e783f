import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from sample_reports import adapter, awkward, benchmarked, every_status, failed, passed, report, skipped

from gpureport.places import Place
from gpureport.report import markdown
from gpureport.results.cases import ErrorMap

MIB = 1 << 20
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def summary(source):
    return markdown.render(source).decode()


def test_the_verdict_comes_first_and_says_that_no_gpu_ran():
    heading, _, counts, *_ = summary(report(passed())).splitlines()
    assert heading.endswith("gpureport: Passed")
    assert counts == "**1 passed.** Ran on software only (lavapipe): no hardware GPU was tested."


def test_a_gpu_that_skipped_everything_does_not_count_as_hardware():
    assert "software only" in summary(report(passed(), skipped(on="h100")))
    assert "Ran on hardware (h100) and software" in summary(report(passed(), passed(on="h100")))


def test_an_interrupted_run_says_so_in_the_verdict():
    assert summary(report(passed(), complete=False)).splitlines()[0].endswith("Failed (incomplete)")


def test_the_table_gives_the_most_tolerance_used_by_check_and_adapter():
    text = summary(report(passed(), passed(n=2, tolerance_used=0.6), failed(on="h100")))
    assert "| Check | h100 | lavapipe |" in text
    assert "| ❌ matmul (red on h100) | ❌ 1 failed: [mismatch](#" in text
    assert "| ✅ 2 passed (60% of tolerance) |" in text


def test_forty_shapes_read_as_one_finding_that_explains_itself():
    cases = [failed(n=n) for n in range(45, 5, -1)]
    text = summary(report(*cases))
    assert re.findall("^#### .*", text, re.MULTILINE) == ["#### ❌ matmul: mismatch (40 cases on lavapipe)"]
    assert "**Smallest case:** lavapipe/matmul[n=6]" in text
    assert "```sh\ngpureport -k 'lavapipe/matmul[n=6]'\n```" in text
    found = cases[0].finding
    for part in (found.why, found.fix, found.pattern, "the guard probe", "matmul.wgsl:21:9", "c[36, 28]: got 1.5"):
        assert part in text


def test_what_the_message_says_is_not_said_again():
    message = "37 of 1,073 wrong (only the last column); worst at [36, 28]: got 1.5, wanted 2.25, allowed 1e-05"
    text = summary(report(failed(message=message, error_map=None)))
    assert [text.count(part) for part in ("37 of 1,073", "only the last column", "got 1.5")] == [1, 1, 1]


def test_a_probe_that_ran_in_part_is_told_from_one_that_did_not():
    text = summary(report(passed(not_applied={"guard": "not after y"})))
    assert "Probe guard applied only in part to matmul: not after y" in text


def test_docker_is_explained_once():
    text = summary(report(failed("a"), failed("b")))
    assert text.count('docker run --rm --user "$(id -u):$(id -g)" -v "$PWD:/work" -w /work IMAGE -k ') == 1


def test_docker_is_given_what_a_rerun_reads_outside_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    monkeypatch.chdir(tmp_path / "own")
    rerun = f"gpureport -k a --against '{tmp_path}/the base/tests/gpureport.yml' --accepted /etc/a.yml"
    mounts = f"-v '{tmp_path}/the base:{tmp_path}/the base:ro' -v /etc/a.yml:/etc/a.yml:ro"
    assert f'"$PWD:/work" {mounts} -w /work IMAGE -k a ' in summary(report(replace(failed("a"), rerun=rerun)))


def test_the_text_map_is_small_and_keeps_a_single_wrong_cell():
    cells = ("." * 64,) * 63 + ("." * 63 + "1",)
    text = summary(report(failed(error_map=ErrorMap((640, 640), 10, 10, cells))))
    assert re.findall(r"^[.\d#]{64}$", text, re.MULTILINE) == ["." * 64] * 15 + ["." * 63 + "1"]
    assert "A cell is 40 x 10 elements" in text


def test_known_failures_and_skips_give_their_reasons():
    text = summary(every_status())
    assert "a driver bug" in text.partition("### Known failures")[2].partition("###")[0]
    assert "needs f16" in text.partition("### Skipped")[2].partition("###")[0]


def test_it_says_what_was_covered_and_what_was_not():
    gaps = {"loose": 7, "undefined": 1200, "not_applied": {"reorder": "it has no barrier"}, "notes": ("asin is off",)}
    text = summary(report(passed(subgroup_sizes=(8, 4), **gaps), passed(n=2, subgroup_sizes=(16,), **gaps)))
    for sentence in (
        "uniform (2), integers (2)",
        "guard (2)",
        "Subgroup sizes, on an adapter or simulated: 4, 8, 16.",
        "The sanitizer did not run",
        "14 elements not judged, the bound being",
        "2,400 elements not judged, where the reference overflowed",
        "Probe reorder not applied to matmul: it has no barrier",
        "matmul on lavapipe: asin is off",
        "matmul: derived for f32",
    ):
        assert text.count(sentence) == 1


def test_a_narrowed_run_says_how():
    text = summary(report(passed(), quick=True, filter="mat", shard="1/2"))
    assert all(part in text for part in ("--quick", "contains 'mat'", "shard 1/2"))


def test_benchmarks_are_ranked_and_marked():
    text = summary(benchmarked())
    variants = re.findall(r"\| matmul f32 \S+ \| (.*?) \| (\S+ \w+/s)", text)
    assert variants == [
        ("blocked, fastest", "40.0 Gflop/s"),
        ("tiled, built-in", "10.0 Gflop/s"),
        ("naive", "2.00 Gflop/s"),
    ]
    assert "two flops" in text
    assert "| L1 | 2 | 180 GB/s | 90.0 GB/s |" in text


def test_awkward_text_stays_text():
    html = PARSER.render(summary(awkward()))
    assert not re.search('<(script|img|em|s)[ >]|<a (?!id=|href="#user-content-)', html)
    assert "<strong>b</strong>" not in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt; | **b** _i_" in html
    assert html.rstrip().endswith("</sub></p>")


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("ab1 .)(#-+=*_~`[]<>&;!|\\:/$", min_size=1).map(str.strip).filter(bool))
@pytest.mark.parametrize("context", ["{}", "- {}", "#### {}", "| {} |\n|---|"])
def test_escaped_text_renders_as_itself(context, text):
    (inline,) = [token for token in PARSER.parse(context.format(markdown.escape(text))) if token.type == "inline"]
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]


def test_ten_thousand_failures_of_one_check_are_one_short_finding():
    text = summary(report(*(failed(n=n) for n in range(10_000))))
    assert len(text) < 5000
    assert "10,000 cases" in text


def test_ten_thousand_distinct_failures_fit_and_every_one_is_counted():
    text = summary(report(*(failed(f"check{n}") for n in range(10_000))))
    assert len(text.encode()) < MIB
    left_out = int(re.search(r"Left out for size: ([\d,]+) more findings", text)[1].replace(",", ""))
    assert text.count("\n#### ") + text.count("\n- check") - 1 + left_out == 10_000  # one line is the tolerances'


def test_it_fits_with_huge_text_in_every_section():
    huge = "<\U0001f4a5&" * 20_000
    words = dict.fromkeys(("message", "detail", "why", "fix", "pattern", "exposed_by"), huge)
    cases = []
    for n in range(400):
        name, on = f"{n}{huge[:900]}", f"{n % 40}{huge[:300]}"
        cases += [
            replace(failed(name, 1, on, places=(Place(huge, 1, 1, huge),) * 20, **words), rerun=huge),
            failed(name, 2, on, status="known", reason=name),
            replace(skipped(name, 3, on), message=name),
            passed(name, 4, on, notes=(name,), tolerance=name, not_applied={"math": name}, subgroup_sizes=(4,)),
        ]
    benchmarks = tuple(replace(benchmarked().benchmarks[0], variant=f"{n}{huge[:300]}") for n in range(400))
    adapters = tuple(adapter(f"{n}{huge[:300]}", name=huge, driver=huge) for n in range(40))
    text = summary(report(*cases, machine=huge, filter=huge, adapters=adapters, benchmarks=benchmarks))
    assert len(text.encode()) < MIB
    assert "more columns" in text
    assert "characters left out" in text
