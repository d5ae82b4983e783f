"""`--page`, Playwright and Vitest, on real Chromium."""

import functools
import http.client
import http.server
import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from capturing import capture
from javascript_logs import logs_of, logs_of_command
from records import record

from gpureport.capture.pages import serving, visiting

EVERYWHERE = ["blob", "classic", "first", "iframe", "last", "module", "reloaded"]
LAUNCH = json.dumps({"executablePath": shutil.which("chromium"), "args": ["--enable-unsafe-webgpu"]})
TYPESCRIPT = """import { buffer, pipeline, run } from "./steps.mjs";

interface Gone {
  lines: number;
}
run(pipeline("typed"), buffer([0]) as object);
"""


def visit(page, frames=100, say=print, window=None, **settings):
    return logs_of(lambda folder: visiting.visit(page, frames, folder, say, window), **settings)


def kernels(logs):
    """Of those that were submitted."""
    return sorted(kernel for log in logs if log.of("submit") for kernel in log.kernels())


@pytest.fixture
def origin(here):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=here)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_page_runs_for_so_many_frames():
    [log] = visit("frames.html", frames=7)
    assert [each["record"] for each in log.of("dispatch", "draw", "frame")] == ["dispatch", "draw", "frame"] * 7
    assert log.of("finished")[-1]["submits"] == 14
    assert not log.of("lost", "trouble", "refused", "snapshot")
    assert log.calls(log.of("dispatch")[0])[-1] == ("frames.html", 11)


def test_a_timer_s_ticks_are_frames_in_a_window_of_the_size_given():
    Path("index.html").write_text("""<script type="module">
        const early = await (await navigator.gpu.requestAdapter()).requestDevice();
        early.createBindGroup({ layout: early.createBindGroupLayout({ entries: [] }), entries: [] });
        const { buffer, pipeline, run } = await import("./steps.mjs");
        const [step, y] = [pipeline(`${innerWidth}x${innerHeight}`), buffer([0])];
        const load = (left) => (left ? setTimeout(() => load(left - 1, run(step, y))) : setInterval(run, 1, step, y));
        load(8);
    </script>""")
    [log] = visit("index.html", frames=5, window=(120, 90))
    assert (log.records[0]["record"], log.kernels()) == ("start", ["120x90"] * (8 + 5))


def test_workers_frames_and_reloads_lose_nothing():
    assert kernels(visit("everywhere.html")) == EVERYWHERE


def test_a_frame_of_another_site_and_a_shared_worker(origin):
    Path("shared.js").write_text('import("./steps.mjs").then((s) => s.run(s.pipeline("shared"), s.buffer([0])));')
    other = origin.replace("127.0.0.1", "localhost")
    Path("index.html").write_text(
        f'<iframe src="{other}/everywhere.html?in=iframe"></iframe><script>new SharedWorker("shared.js")</script>'
    )
    assert kernels(visit(origin)) == ["iframe", "shared"]


@pytest.mark.parametrize(("kind", "is_served"), [("inline", True), ("linked", True), ("linked", False)])
def test_a_bundle_s_calls_are_at_the_lines_of_its_sources(kind, is_served, origin):
    Path("main.ts").write_text(
        TYPESCRIPT
        + "requestAnimationFrame(function again() { run(pipeline('x'), buffer([0])); requestAnimationFrame(again); });"
    )
    flags = ["--bundle", "--minify", "--format=esm", "--external:webgpu", f"--sourcemap={kind}", "--outdir=dist"]
    subprocess.run(["node_modules/.bin/esbuild", "main.ts", *flags], check=True)
    Path("dist/index.html").write_text(f'<script type="module" src="{"/" if is_served else ""}main.js"></script>')
    [log] = visit("dist/index.html?any=1" if is_served else f"{origin}/dist/", frames=1)
    assert log.calls(log.of("dispatch")[0]) == [("steps.mjs", 25), ("steps.mjs", 31), ("main.ts", 6)]


def test_a_page_s_errors_are_shown_without_colour_codes():
    code = r"console.error('\x1b[0;93mslow\x1b[m \x07'); (await navigator.gpu.requestAdapter()).info.subgroupMaxSize;"
    Path("index.html").write_text(f'<script type="module">{code}</script>')
    said = []
    visit("index.html", say=said.append)
    assert said == [r"gpureport: the page says: slow \x07"]


def test_a_page_is_told_the_subgroup_size_and_its_errors_are_shown():
    code = "const { info } = await navigator.gpu.requestAdapter(); throw Error(info.subgroupMaxSize);"
    Path("index.html").write_text(f'<script type="module">{code}</script>')
    said = []
    [log] = visit("index.html", say=said.append, subgroupSize=64)
    assert said == ["gpureport: the page says: Error: 64"]
    assert log.of("subgroup_size") == [{"record": "subgroup_size", "least": 64, "greatest": 64, "is_pretended": True}]


def test_playwright_s_tests_need_no_change(origin):
    Path("playwright.config.mjs").write_text(f"export default {{ use: {{ launchOptions: {LAUNCH} }} }};")
    Path("page.spec.mjs").write_text(f"""import {{ expect, test }} from "@playwright/test";
        test("everywhere", async ({{ page }}) => {{
          await page.goto("{origin}/everywhere.html");
          await expect(page).toHaveTitle("done", {{ timeout: 25000 }});
        }});""")
    logs = logs_of_command("npx", "playwright", "test")
    assert kernels(logs) == EVERYWHERE
    assert logs[-1].records[-2:] == [{"record": "finished", "submits": 1}, {"record": "end"}]


def test_a_browser_that_is_driven_over_a_port(origin):
    Path("main.mjs").write_text(f"""import puppeteer from "puppeteer-core";
        const given = {LAUNCH};
        const browser = await puppeteer.launch({{ ...given, args: [...given.args, "--no-sandbox"] }});
        const page = await browser.newPage();
        await page.goto("{origin}/everywhere.html");
        await page.waitForFunction("document.title === 'done'");
        await browser.close();""")
    code, recordings = record("node", "main.mjs")
    assert (code, sorted(each["label"] for records in recordings for each in records.of("pipeline"))) == (0, EVERYWHERE)
    assert all(records[-1] == {"record": "end"} and not records.of("unrecorded") for records in recordings)


def test_a_browser_with_webgpu_that_no_tap_reaches_is_named():
    flags = ["--headless", "--no-sandbox", "--user-data-dir=profile", "--enable-unsafe-webgpu", "--dump-dom"]
    _, [records] = record("chromium", *flags, "about:blank")
    assert ["was started with WebGPU" in each["message"] for each in records.of("unrecorded")] == [True]


def test_vitest_s_browser_mode_needs_no_change():
    Path("vitest.config.mjs").write_text(f"""import {{ playwright }} from "@vitest/browser-playwright";
        const provider = playwright({{ launchOptions: {LAUNCH} }});
        const browser = {{ enabled: true, headless: true, provider, instances: [{{ browser: "chromium" }}] }};
        export default {{ cacheDir: "cache", test: {{ globals: true, browser }} }};""")
    Path("steps.mjs").write_text(Path("steps.mjs").read_text().replace('(await import("webgpu")).create([])', "null"))
    Path("main.test.ts").write_text(TYPESCRIPT + 'test("it ran", () => {});')
    [log] = logs_of_command("npx", "vitest", "run")
    assert log.calls(log.of("dispatch")[0])[:3] == [("steps.mjs", 25), ("steps.mjs", 31), ("main.test.ts", 6)]


def test_files_are_served_only_for_the_secret(here):
    with serving.served([here]) as (origin, secret):
        statuses = []
        for path, value in (("/steps.mjs", secret), ("/steps.mjs", "0" * len(secret)), (f"/../{here.name}/", secret)):
            connection = http.client.HTTPConnection(origin.removeprefix("http://"))
            connection.request("GET", path, headers={"Cookie": f"{serving.COOKIE}={value}"})
            statuses.append(connection.getresponse().status)
            connection.close()
    assert statuses == [200, 403, 404]


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [
        (["--page", "frames.html"], {"PATH": ""}, "--page needs Chromium or Chrome"),
        (["--page", "frames.html"], {"CHROME_PATH": "false"}, "did not start"),
        (["--page", "missing.html"], {}, "there is no 'missing.html'"),
        (["--page", "{origin}/missing.html"], {}, "its server answered 404"),
        (["--frames", "3", "--", "true"], {}, "--frames goes with --page"),
        (["--page", "frames.html", "--window", "0x9"], {}, "is not a size such as 320x240"),
        (["--subgroup-size", "48", "--", "true"], {}, "invalid choice"),
        (["--subgroup-size", "32", "--", "true"], {}, "the program's own results may be wrong"),
    ],
)
def test_what_cannot_be_done_is_said(arguments, variables, words, origin):
    ran = capture(*(each.format(origin=origin) for each in arguments), env=os.environ | variables)
    assert (ran.returncode, words in ran.stderr) == (2, True), ran.stderr
