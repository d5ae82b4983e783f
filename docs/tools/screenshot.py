"""Checks a kernel with a missing barrier, and saves its finding in report.html as docs/report.png.

Needs gpureport[browser], and Chromium on PATH: python docs/tools/screenshot.py [FILE]
"""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import gpureport

WIDTH_PX = 860
SHADER = """\
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
var<workgroup> tile: array<f32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) i: u32) {
    tile[i] = x[i];
    y[i] = tile[63u - i];
}
"""
CONFIG = """\
checks:
  flip_tile:
    wgsl: flip_tile.wgsl
    inputs: {x: [64]}
    dispatch: [1]
    expect: {y: "x[::-1]"}
"""


def main(picture: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), sync_playwright() as playwright:
        Path("flip_tile.wgsl").write_text(SHADER)
        Path("gpureport.yml").write_text(CONFIG)
        gpureport.run(adapter="lavapipe", out="out")
        # Chromium's sandbox refuses to start as root.
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(viewport={"width": WIDTH_PX, "height": 1200})
        page.goto(Path("out/report.html").absolute().as_uri())
        finding = page.locator("article", has=page.locator(".race"))
        top, advice = finding.bounding_box()["y"] - 8, finding.locator("dl").first.bounding_box()
        height = advice["y"] + advice["height"] + 8 - top
        page.screenshot(path=picture, clip={"x": 8, "y": top, "width": WIDTH_PX - 16, "height": height})


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute() if sys.argv[1:] else Path(__file__).absolute().parents[1] / "report.png")
