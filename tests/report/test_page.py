import base64
import json
import re
from dataclasses import replace

import png
from sample_reports import benchmarked, failed, passed, report

from gpureport.bench.session import Results
from gpureport.report import benchmarks, page


def test_the_error_map_has_a_pixel_for_each_cell_and_shows_the_edge():
    encoded = re.search('src="data:image/png;base64,(.*?)"', page.render(report(failed())).decode())[1]
    width, height, rows, _ = png.Reader(bytes=base64.b64decode(encoded)).asRGBA8()
    assert (width, height) == (29, 37)
    assert {tuple(row[3::4]) for row in rows} == {(0,) * 28 + (255,)}


def test_ten_thousand_failures_keep_every_case_in_a_few_megabytes():
    html = page.render(report(*(failed(f"check{n}") for n in range(10_000)))).decode()
    assert len(html) < 4_000_000
    assert len(json.loads(re.search('application/json">(.*?)</script>', html)[1])) == 10_000
    assert "9,900 more findings" in html
    assert "9,000 more checks" in html


def test_a_case_with_no_evidence_is_still_shown():
    html = page.render(report(passed(status="failed", kind="race", message="it varies"))).decode()
    assert "matmul: race" in html
    assert ">it varies</p>" in html


def test_the_roofline_puts_kernels_under_the_measured_ceilings():
    chart = benchmarks.roofline(benchmarks.rank(benchmarked().benchmarks))
    x_at, y_at = chart.x_ticks, chart.y_ticks
    assert chart.roofs["f32"][1] == (x_at["10"], y_at["100 G"])
    points = {point.benchmark.variant: point for point in chart.points}
    assert set(points) == {"naive", "tiled", "blocked", "check"}
    assert (points["tiled"].x, points["tiled"].y) == (x_at["100"], y_at["10 G"])
    assert points["blocked"].y == chart.roofs["f16"][2][1]
    assert [point.number for point in chart.points] == [1, None, None, 2]


def test_variants_are_charted_without_a_roofline_where_no_ceiling_was_measured():
    source = benchmarked()
    kernels = tuple(row for row in source.benchmarks if row.name != "copy")
    html = page.render(replace(source, benchmarks=kernels)).decode()
    assert "<svg" not in html
    assert "it has no figure for bandwidth" in html
    assert 'style="width: 25.0%"' in html


def test_a_kernel_with_no_flops_has_its_share_of_the_roofline():
    source = benchmarked()
    *others, own = source.benchmarks
    html = page.render(replace(source, benchmarks=(*others, replace(own, flops_per_s=None)))).decode()
    assert "softmax f32 [cols=4096]: 20% of the roofline. It has no dot" in html
    assert "spread 3%, 20% of roofline" in html


def test_the_time_of_a_run_includes_its_benchmarks():
    results = Results((), benchmarked().benchmarks, (), complete=True, processor="", baseline=None, seconds=3.0)
    assert "seed 0, 4.50 s" in page.render(results.added_to(report(passed(), seconds=1.5))).decode()
