"""Every relative link in the manual leads to a file, and to a heading in it."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    found, counts, blocks = {""}, Counter(), tokens(page)
    for heading in (blocks[at + 1] for at, token in enumerate(blocks) if token.type == "heading_open"):
        slug = re.sub(r"[^\w -]", "", "".join(part.content for part in heading.children)).lower().replace(" ", "-")
        found.add(f"{slug}-{counts[slug]}" if counts[slug] else slug)
        counts[slug] += 1
    return found


def links(page):
    """The file and the anchor of each relative link and picture."""
    parts = (part for token in tokens(page) for part in token.children or () if part.type in ("link_open", "image"))
    urls = (urlsplit(part.attrGet("href") or part.attrGet("src")) for part in parts)
    relative = (url for url in urls if not url.scheme)
    return [((page.parent / unquote(url.path or page.name)).resolve(), url.fragment) for url in relative]


def broken_links(page):
    return [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (file.suffix == ".md" and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `A` b\n[1](#a-b) [2](page.md#c) [3](gone.md) ![4](gone.png)\n```sh\n# c\n```\n")
    assert broken_links(page) == ["page.md#c", "gone.md#", "gone.png#"]


def test_the_readme_leads_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {file for file, _ in links(README)}


def test_every_file_that_the_development_page_names_exists():
    root = Path(__file__).parents[2]
    files = [path.as_posix() for folder in ("gpureport", "tests", "docs") for path in (root / folder).rglob("*.*")]
    named = re.findall(r"`([\w/]+\.(?:py|toml|json))`", (root / "docs/development.md").read_text(encoding="utf-8"))
    assert [name for name in named if "/" in name and not any(x.endswith(f"/{name}") for x in files)] == []
