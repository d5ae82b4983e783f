"""WESL's own compiler links the same program. It needs Python 3.12, and `.ci/wesl` provides one."""

from pathlib import Path

import pytest
from twins import write_project
from wesl_samples import CONDITIONS, FEATURES, IMPORTS

from gpureport.wgsl.loading import read_shader
from gpureport.wgsl.preprocess.expand import preprocess
from gpureport.wgsl.preprocess.linker import outline
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.tokens import tokenize

wesl = pytest.importorskip("wesl")


def canonical(text, first=None):
    """The items in the order of first use, in one layout, with numbers for names. Assertions and directives follow."""
    source = Source.of(wesl.compile_source(text, strip=False).wgsl, "")
    items, tokens = outline(source), tokenize(source)
    declared = {item.name.text: item for item in items if item.name}
    order = list(first or declared)

    def spelled(item):
        uses = {use.start for use in item.uses if use.path[0] in declared} | {item.name and item.name.start}
        own = [token for token in tokens if item.start <= token.start < item.end]
        order.extend(dict.fromkeys(it.text for it in own if it.start in uses and it.text not in order))
        local = {it.start: it.text for it in item.locals}
        numbers = list(dict.fromkeys(local.values()))
        return " ".join(
            f"global{order.index(it.text)}"
            if it.start in uses
            else f"local{numbers.index(it.text)}"
            if it.start in local
            else it.text
            for it in own
        )

    return [spelled(declared[name]) for name in order] + sorted(spelled(item) for item in items if not item.name)


def both(folder, files, features, **options):
    path = Path(write_project(folder, files).parent / "main.wesl")
    return preprocess(read_shader(path), features, []).text, wesl.compile_file(path, features=features, **options).wgsl


@pytest.mark.parametrize("name", IMPORTS)
def test_imports(tmp_path, name):
    ours, theirs = both(tmp_path, IMPORTS[name], {})
    assert canonical(ours, ["main"]) == canonical(theirs, ["main"])


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("text", [text for text, _ in CONDITIONS])
def test_conditions(tmp_path, text, features):
    ours, theirs = both(tmp_path, {"main.wesl": text}, features, strip=False)
    assert canonical(ours) == canonical(theirs)


def test_the_comparison_tells_which_item_a_name_means():
    text = "const A = 1; const B = 2; fn main() { _ = A; }"
    assert canonical(text, ["main"]) == canonical(text.replace("A", "C"), ["main"])
    assert canonical(text, ["main"]) != canonical(text.replace("= A", "= B"), ["main"])
