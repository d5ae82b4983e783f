import base64
import json
from pathlib import Path

import pytest

from gpureport.capture import source_maps
from gpureport.recording.dispatches import Call, telling_calls

# Line 2 of the bundle has line 3 of main.ts from column 1, then line 20 and column 5 of it from column 11.
MAP = {"version": 3, "sources": ["../main.ts"], "mappings": ";AAEA,UAiBI"}
INLINE = f"data:application/json;base64,{base64.b64encode(json.dumps(MAP).encode()).decode()}"


def bundle(here, text=None, name="main.js.map"):
    Path("main.ts").touch()
    Path("dist").mkdir()
    Path("dist/main.js.map").write_text(text or json.dumps(MAP))
    Path("dist/main.js").write_text(f"\n\n//# sourceMappingURL={name}\n")
    return str(here / "dist/main.js")


@pytest.mark.parametrize("name", ["main.js.map", INLINE], ids=["file", "inline"])
def test_a_path_or_a_url_leads_to_the_source(here, name):
    path, maps, source = bundle(here, name=name), source_maps.SourceMaps(), str(here / "main.ts")
    assert maps.original(path, 2, 10) == (source, 3, 1)
    assert maps.original("https://example.org/dist/main.js?v=2", 2, 11) == (source, 20, 5)
    assert maps.original(path, 1, 1) == (path, 1, 1)


def test_a_map_in_sections_with_webpack_s_names(here):
    section = {"offset": {"line": 4, "column": 0}, "map": MAP | {"sources": ["webpack://app/./main.ts"]}}
    path = bundle(here, json.dumps({"sections": [section]}))
    assert source_maps.SourceMaps().original(path, 6, 12) == (str(here / "main.ts"), 20, 5)


@pytest.mark.parametrize(
    "text", ["{", "[]", *(json.dumps(MAP | each) for each in ({"mappings": ";!"}, {"sources": ["gone.ts"]}))]
)
def test_a_damaged_map_or_a_missing_source_changes_nothing(here, text):
    path = bundle(here, text)
    assert source_maps.SourceMaps().original(path, 2, 11) == (path, 2, 11)


def test_a_call_in_a_bundled_library_with_no_sources_is_left_out(here):
    path = bundle(here, json.dumps(MAP | {"sources": ["../../library/gone.ts", "../main.ts"], "mappings": "AAAA;ACAA"}))
    site = {"calls": [{"file": path, "line": line, "column": 1} for line in (1, 2)]}
    [call] = json.loads(source_maps.SourceMaps().follow(site))["calls"]
    assert call["file"] == str(here / "main.ts")


def told(*files):
    site = {"calls": [{"file": file, "line": line} for line, file in enumerate(files, 1)]}
    calls = json.loads(source_maps.SourceMaps().follow(site))["calls"]
    return [call.line for call in telling_calls(tuple(Call(**each) for each in calls))]


@pytest.mark.parametrize(
    ("name", "text", "lines"),
    [
        ("engine.js", "/** @license MIT */\n" + "step();\n" * 20_000, [1, 4]),
        ("engine.min.js", "", [1, 4]),
        ("vendor/engine.js", "", [1, 4]),
        ("engine.js", "/** @license MIT */\nstep();\n", [1, 2]),
        ("engine.js", "step();" * 20_000, [1, 2]),
    ],
    ids=["build", "minified", "vendored", "own with a licence", "own and long"],
)
def test_a_library_outside_node_modules_does_not_hide_the_user_s_call(here, name, text, lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    library = str(here / name)
    assert told(library, library, library, str(here / "steps.mjs")) == lines
    assert told(library, library, library) == [1, 2]


def test_a_library_on_another_machine_and_a_call_in_a_page(here):
    library, own = "https://example.org/engine.js", "http://localhost/steps.mjs"
    assert told(library, library, own) == [1, 3]
    assert told(own, own, own, "http://localhost/page.html") == [1, 2, 4]


def test_a_recording_is_copied_with_only_its_sites_changed(here):
    def site(file, line, column):
        return json.dumps({"record": "site", "id": 1, "calls": [{"file": file, "line": line, "column": column}]}) + "\n"

    before = site(bundle(here), 2, 11)
    rest = json.dumps({"record": "bytes", "id": 2, "bytes": len(before)}) + f'\n{before}{{"record": "cu'
    Path("saved").write_text(before + rest)
    assert source_maps.rewrite(Path("saved"), Path("copy"))
    assert Path("copy").read_text() == site(str(here / "main.ts"), 20, 5) + rest
    assert not source_maps.rewrite(Path("copy"), Path("again"))
