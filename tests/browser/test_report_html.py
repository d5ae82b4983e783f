"""report.html in headless Chromium. Screenshots are left in each test's temporary folder."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from sample_reports import awkward, benchmarked, dispatched_twice, every_status, failed, passed, raced, report
from slip_samples import slipped

from gpureport.records import replace
from gpureport.report import files
from gpureport.results.cases import CaseWarning, Element, ErrorMap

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
    return page.locator("#checks tbody tr:visible th span").all_inner_texts()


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
    saved = finding.get_by_role("link", name=".npz")
    assert saved.evaluate("link => link.href") == (tmp_path / "failures/matmul 17.npz").as_uri()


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


@pytest.mark.parametrize("source", [every_status, benchmarked, awkward, dispatched_twice])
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
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator("#cases tbody tr")).to_have_count(200)
    expect(page.locator("#cases tbody tr").nth(50)).to_be_focused()
    page.get_by_role("searchbox").fill("n=9999]")
    expect(page.locator("#matching")).to_have_text("1 of 10,000")


def test_the_verdict_and_the_findings_need_no_script(show):
    page = show(every_status(), java_script_enabled=False)
    assert page.locator("h1").inner_text() == "gpureport: Failed"
    assert page.locator("#finding-1 img").is_visible()
    assert page.locator("#filters, button").evaluate_all("parts => parts.every(part => !part.checkVisibility())")


def three_adapters():
    """Only the last one fails, under many checks that pass."""
    fine = [passed(f"check{n}", on=on) for n in range(30) for on in ("lavapipe", "h100")]
    others = [passed("reverse", on=on) for on in ("lavapipe", "h100", "arc")]
    warned = passed("scan", warnings=(CaseWarning("portability", "native only"),))
    return report(*fine, *others, failed("early"), raced(on="arc"), warned)


@pytest.mark.parametrize("has_scripts", [True, False])
def test_the_keyboard_goes_from_a_red_cell_to_its_finding_and_back(show, has_scripts):
    page = show(three_adapters(), viewport=PHONE, java_script_enabled=has_scripts)

    def press_on(text):
        for _ in range(20):
            page.keyboard.press("Tab")
            if text in " ".join(page.locator(":focus").all_inner_texts()):
                return page.keyboard.press("Enter")
        raise AssertionError(f"Tab does not reach {text}")

    press_on("race")
    expect(page.locator("#finding-2")).to_be_focused()
    expect(page.locator("#finding-2 .message")).to_be_in_viewport()
    press_on("About race")
    expect(page.locator("#finding-2").get_by_text("To tolerate it:")).to_be_visible()
    page.locator("#finding-2").focus()
    press_on("Back to the table")
    expect(page.locator("tr:focus th span")).to_have_text("reverse")
    expect(page.locator("tr:focus")).to_be_in_viewport()


def test_on_a_phone_every_adapter_is_on_the_screen(show):
    row = show(three_adapters(), viewport=PHONE).locator("#check-1")
    boxes = [tag.bounding_box() for tag in row.locator(".tag").all()]
    assert len(boxes) == 3
    assert all(box["x"] + box["width"] <= PHONE["width"] for box in boxes)
    assert "tolerance" not in row.locator("td", has_text="failed").inner_text()


def test_a_race_is_drawn_beside_its_source(show):
    finding = show(report(raced())).locator("article")
    expect(finding.locator(".line")).to_have_count(5)
    expect(finding.locator(".marked")).to_have_text(["tile[i] = x[i]; written here", "y[i] = tile[63u - i]; read here"])
    write, barrier, read = (
        finding.locator(".race").get_by_text(text).bounding_box()
        for text in ("writes tile[63]", "missing workgroupBarrier()", "reads tile[63]")
    )
    assert write["y"] < barrier["y"] < read["y"]
    assert write["x"] + write["width"] < read["x"]


def test_the_map_and_the_worst_elements_are_of_one_case(show):
    tiny = failed(n=1, worst=(Element((0, 0), 7.5, 1.0, 0.1),), error_map=ErrorMap((1, 1), 1, 1, ("9",)))
    evidence = show(report(tiny, failed(n=37))).locator(".evidence")
    for part in ("figcaption", "caption"):
        expect(evidence.locator(part)).to_contain_text("matmul[n=37]")
    expect(evidence.locator("td:first-child")).to_have_text(["c[36, 28]", "c[0, 28]"])
    expect(evidence.locator(".legend span")).to_have_text(["right", "wrong"])


@pytest.mark.parametrize("words", ["63u - i", "READ HERE reverse.wgsl", "gpureport -k 'arc/reverse[n=64]'"])
def test_the_search_reaches_findings_and_their_commands(show, words):
    page = show(three_adapters())
    page.get_by_role("searchbox").fill(words)
    expect(page.locator("article:visible h3")).to_contain_text(["reverse: race"])
    expect(page.get_by_role("status")).to_have_text("Showing 1 of 66 cases, 1 of 2 findings, 0 of 1 warnings.")


def test_the_rerun_command_follows_the_filters(show):
    page = show(report(failed(n=3), failed(n=9, on="h100"), failed(n=5, on="h100")))
    page.get_by_label("Adapter").select_option("h100")
    expect(page.locator(".rerun code:visible")).to_have_text(["gpureport -k 'h100/matmul[n=5]'"])
    page.get_by_role("button", name="Clear the filters").click()
    expect(page.locator(".rerun code:visible")).to_have_text(["gpureport -k 'lavapipe/matmul[n=3]'"])


def test_it_says_when_nothing_matches(show):
    page = show(three_adapters(), viewport=PHONE)
    page.get_by_role("searchbox").fill("no such words")
    expect(page.get_by_role("status")).to_have_text("Nothing matches these filters.")
    expect(page.locator("table:visible, article:visible")).to_have_count(0)


def test_the_filters_survive_back_and_a_reload(show):
    page = show(three_adapters())
    page.get_by_role("searchbox").fill("rev")
    page.get_by_label("Status").select_option(label="Red")
    page.get_by_role("link", name="race").click()
    for step in (page.reload, lambda: (page.goto("about:blank"), page.go_back()), page.go_back):
        step()
        expect(page.get_by_role("searchbox")).to_have_value("rev")
        assert visible_checks(page) == ["reverse"]

    page.get_by_role("link", name="Warnings").click()  # which the filters hide
    expect(page.locator("#warning-1")).to_be_in_viewport()
    page.go_back()
    expect(page.locator("#warning-1")).to_be_hidden()
    expect(page.get_by_label("Status")).to_have_value("failed error")


def test_the_keyboard_carries_on_after_the_last_show_more(show):
    page = show(report(*(failed(n=n) for n in range(60))))
    page.get_by_role("button", name="Show more").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("lavapipe/matmul[n=50]")
    expect(page.locator(":focus")).to_be_in_viewport()


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_cell_leads_to_its_own_call_and_adapter_and_back(show, has_scripts):
    page = show(dispatched_twice(), java_script_enabled=has_scripts)
    shown = page.locator("#findings article:visible")
    assert "dispatch1(pass)" in shown.inner_text()
    page.locator("#check-2 [data-adapter=h100] a").first.press("Enter")
    expect(shown).to_be_focused()
    expect(shown.locator("h3")).to_be_in_viewport()
    assert "dispatch2(pass)" in shown.inner_text()
    assert "lavapipe" not in shown.inner_text()
    shown.get_by_role("link", name="Back to the table").press("Enter")
    expect(page.locator("tr:focus th span")).to_have_text("scale.2")


def test_the_filters_choose_the_cell_that_a_finding_shows(show):
    page = show(dispatched_twice())
    page.get_by_role("link", name="mismatch").first.click()
    page.get_by_label("Adapter").select_option("h100")
    page.get_by_role("searchbox").fill("dispatch2")
    expect(page.locator("#findings article:visible h3")).to_have_text("failed scale.2: mismatch 1 case on h100")
    expect(page.get_by_role("status")).to_have_text("Showing 1 of 4 cases, 1 of 1 findings, 3 of 3 warnings.")


def test_warnings_in_a_red_cell_are_not_red(show):
    links = show(dispatched_twice()).locator("#check-1 td").first.locator("a")
    red, *others = links.evaluate_all("links => links.map(link => getComputedStyle(link).color)")
    assert len(others) == 3
    assert red not in others


@pytest.mark.parametrize("way", ["the same link again", "a typed address", "a reload", "back"])
def test_a_link_to_what_is_filtered_out_shows_it(show, way):
    page = show(three_adapters())
    address = f"{page.url}#warning-1"
    page.get_by_role("link", name="portability").click()
    page.get_by_label("Status").select_option(label="Red")
    expect(page.locator("#warning-1")).to_be_hidden()
    if way == "the same link again":
        page.get_by_role("link", name="Warnings").click()
        page.get_by_label("Status").select_option(label="Red")
        page.get_by_role("link", name="Warnings").click()
    elif way == "a typed address":
        page.goto(address)
    else:
        page.evaluate("address => history.replaceState(history.state, '', address)", address)
        if way == "a reload":
            page.reload()
        else:
            page.get_by_role("link", name="Findings").click()
            page.go_back()
    expect(page.locator("#warning-1")).to_be_in_viewport()
    expect(page.get_by_label("Status")).to_have_value("")


def test_filters_that_hide_what_a_link_led_to_survive_a_reload(show):
    page = show(three_adapters())
    page.get_by_role("link", name="portability").click()
    page.get_by_label("Status").select_option(label="Red")
    page.reload()
    assert visible_checks(page) == ["reverse", "early"]


def test_the_notes_on_accuracy_are_one_collapsed_table(show):
    cases = [passed("maths", n, notes=(f"maths[n={n}]: error {n} where WGSL allows 40",)) for n in range(36)]
    page = show(report(*cases, *(replace(case, adapter="h100") for case in cases)), viewport=PHONE)
    expect(page.locator("#accuracy tbody tr:visible")).to_have_count(0)
    page.get_by_text("The most is 35 of 40").press("Enter")
    expect(page.locator("#accuracy tbody tr:visible")).to_have_count(36)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


@pytest.mark.parametrize("options", [{"color_scheme": "light"}, {"color_scheme": "dark"}, {"viewport": PHONE}])
def test_a_wrong_number_shows_its_cause_and_what_led_to_it(show, run_sample, options):
    page = show(run_sample(slipped("scan/short").with_keys(shapes={"n": 31})), **options)
    finding = page.locator("#finding-1")
    expect(finding.locator("dt").first).to_have_text("Cause")
    expect(finding.locator("dd code").first).to_have_text("gap <= 16u")
    expect(finding.get_by_role("heading", name="What led to y[30]")).to_be_visible()
    table = finding.locator(".statements")
    expect(table.locator("tbody tr").last).to_contain_text("y[id.x] += before")
    expect(table.locator(".named td:first-child").first).to_have_text("11")
    right_edge = "table => table.getBoundingClientRect().right"
    assert table.evaluate(right_edge) <= page.viewport_size["width"]
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_a_patch_links_to_its_file(show, tmp_path):
    diff = "--- a/k.wgsl\n+++ b/k.wgsl\n@@ -1,2 +1,2 @@\n kept\n-old\n+new <b>\n"
    finding = show(report(failed(diff=diff))).locator("#finding-1")
    assert finding.locator(".diff").text_content() == diff.rstrip("\n")
    expect(finding.locator(".diff ins")).to_have_text("+new <b>")
    assert (tmp_path / finding.get_by_role("link", name=".patch").get_attribute("href")).read_text().endswith(diff)
