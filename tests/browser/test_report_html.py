"""report.html in headless Chromium. Screenshots are left in each test's temporary folder."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from sample_reports import awkward, benchmarked, every_status, failed, passed, report

from gpureport.report import files

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert executable, "these tests need Chromium on PATH"
    with sync_playwright() as playwright:
        # Chromium's sandbox refuses to start as root.
        yield playwright.chromium.launch(executable_path=executable, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report offline. Any script error, dialog or request for another file fails the test."""
    contexts, trouble = [], []

    def open_page(source, **options):
        files.write_reports(source, tmp_path)
        url = (tmp_path / "report.html").as_uri()
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or trouble.append(request.url))
        page.goto(url)
        page.screenshot(path=tmp_path / f"screenshot-{len(contexts)}.png")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert trouble == []


def visible_checks(page):
    return page.locator("#checks tbody tr:visible th").all_inner_texts()


def test_the_filters_narrow_the_table_the_findings_and_the_cases(show):
    page = show(every_status())
    assert visible_checks(page) == ["matmul", "broken", "saxpy", "scan", "half"]

    page.get_by_label("Status").select_option(label="Red")
    assert visible_checks(page) == ["matmul", "broken"]
    expect(page.locator("article:visible")).to_have_count(2)

    page.get_by_role("searchbox").fill("MATMUL[n=3")
    assert visible_checks(page) == ["matmul"]
    expect(page.locator("#cases tbody a")).to_have_text(["lavapipe/matmul[n=37]"])

    page.get_by_role("searchbox").fill("")
    page.get_by_label("Status").select_option("")
    page.get_by_label("Adapter").select_option("h100")
    assert visible_checks(page) == ["saxpy", "half"]
    expect(page.locator("#checks thead th:visible")).to_have_text(["Check", "h100"])
    expect(page.locator("#findings")).to_be_hidden()


def test_a_finding_shows_its_evidence(show, tmp_path):
    finding = show(every_status()).locator("#finding-1")
    for text in ("only the last column", "c[36, 28]", "shaders/matmul.wgsl:21:9", "sum += a[i] * b[j];"):
        expect(finding).to_contain_text(text)
    image = finding.get_by_role("img")
    assert image.evaluate("image => [image.naturalWidth, image.naturalHeight]") == [29, 37]
    assert image.bounding_box()["width"] > 200
    assert finding.get_by_role("link").evaluate("link => link.href") == (tmp_path / "failures/matmul 17.npz").as_uri()


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_the_rerun_command_is_copied(show, has_clipboard_api):
    page = show(report(failed(n=int(has_clipboard_api))))
    if not has_clipboard_api:
        page.evaluate("Object.defineProperty(navigator, 'clipboard', {value: undefined}) && null")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    page.get_by_role("searchbox").press("Control+V")
    expect(page.get_by_role("searchbox")).to_have_value(failed(n=int(has_clipboard_api)).rerun)


def test_it_follows_the_colour_scheme(show):
    backgrounds = [
        show(every_status(), color_scheme=scheme).evaluate("getComputedStyle(document.body).backgroundColor")
        for scheme in ("light", "dark")
    ]
    assert backgrounds == ["rgb(255, 255, 255)", "rgb(13, 17, 23)"]


@pytest.mark.parametrize("source", [every_status, benchmarked, awkward])
def test_it_fits_a_phone(show, source):
    page = show(source(), viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_awkward_text_stays_text(show):
    page = show(awkward())
    expect(page.locator("script")).to_have_count(2)
    for part in ("#checks", "#finding-1", "#cases", ".benchmarks"):
        expect(page.locator(part)).to_contain_text("<script>alert(1)</script>")


def test_benchmarks_are_charted(show):
    page = show(benchmarked())
    expect(page.get_by_role("img", name="Roofline of lavapipe")).to_be_visible()
    expect(page.locator(".roof")).to_have_count(2)
    expect(page.locator(".point")).to_have_count(4)
    bars = page.locator("figure", has=page.get_by_role("heading", name="matmul")).locator(".bar i")
    widths = [bar.bounding_box()["width"] for bar in bars.all()]
    assert [round(width / widths[0], 2) for width in widths] == [1, 0.25, 0.05]


def test_ten_thousand_cases_are_listed_a_screenful_at_a_time(show):
    page = show(report(*(passed(f"check{n % 100}", n) for n in range(10_000))))
    expect(page.locator("#cases tbody tr")).to_have_count(50)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#cases tbody tr")).to_have_count(200)
    page.get_by_role("searchbox").fill("n=9999]")
    expect(page.locator("#matching")).to_have_text("1 of 10,000")


def test_the_verdict_and_the_findings_need_no_script(show):
    page = show(every_status(), java_script_enabled=False)
    assert page.locator("h1").inner_text() == "gpureport: Failed"
    assert page.locator("#finding-1 img").is_visible()
    assert page.locator("#filters").is_hidden()
