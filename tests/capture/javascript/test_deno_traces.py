"""The API traces that Deno writes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from capturing import capture, checks, data, left_out, run_edited
from twins import assert_all_pass


def traced(*arguments, codes=(0,)):
    Path("trace").mkdir()
    command, variables = ["deno", "run", "-R", *arguments], os.environ | {"DENO_WEBGPU_TRACE": "trace"}
    printed = subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, timeout=120).stdout
    ran = capture("--from", "trace")
    assert ran.returncode in codes, ran.stderr
    return printed


def traced_main(program):
    Path("main.mjs").write_text(
        f'import {{ main }} from "./{program}"; console.log(await main(navigator.gpu, Deno.readTextFile));'
    )
    return traced("main.mjs")


def told(run_config):
    cases = run_config(Path("out/gpureport.yml").absolute()).cases
    return [each for case in cases for each in (*case.findings, *case.warnings)]


def test_a_right_program_passes(run_config):
    traced("traced.mjs", "right")
    assert data(checks()["reverse"], "y").tolist() == list(range(16))
    assert told(run_config) == []


def test_its_racy_twin_fails_at_the_shaders_line_and_the_dispatch(run_config):
    traced("traced.mjs", "racy")
    (finding,) = told(run_config)
    assert finding.kind == "race"
    assert {"row[at] = y[id.x];", "Dispatch((2, 1, 1)),"} <= {each.text.strip() for each in finding.places}


def test_a_fault_of_the_host_leads_with_the_upload_and_its_buffers_label(run_config):
    traced("traced.mjs", "float")
    (warning,) = told(run_config)
    assert (warning.kind, "the bits of the float 3.0" in warning.message) == ("host", True)
    assert [each.text.strip() for each in warning.places[:2]] == ["WriteBuffer(", 'label: Some("factor"),']


def test_two_devices_in_one_folder_are_not_passed_over():
    traced("traced.mjs", "right", "2", codes=(0, 2))
    assert left_out()[None] == "error"
    assert "two devices that write to one folder" in Path("out/gpureport.yml").read_text()


def test_each_dispatch_of_the_tour_gets_the_data_that_it_had():
    traced_main("tour.mjs")
    shifted = np.arange(64, 72) + 0.5
    firsts = {"shift": 0, "add_immediates": shifted[0], "multiply": 74.5, "negate": 223.5, "overlap": -223.5}
    found = checks()
    assert {name: data(found[name], "y")[0] for name in firsts} == firsts
    assert data(found["shift"], "x").tolist() == list(range(64, 72))
    assert (found["shift"]["params"], found["multiply"]["overrides"]) == ({"p": {"add": 0.5, "count": 8}}, {"scale": 3})
    assert found["negate"]["dispatch"] == [2, 1, 1]


def test_textures_hold_what_the_program_saw_or_are_said_to_be_unknown(run_config):
    seen, found = json.loads(traced_main("textures.mjs")), checks()
    made = json.loads(Path("textures.json").read_text())
    unknown = {name for name, each in made.items() if each.get("fill") == "render" or "block" in each}
    assert left_out().keys() - {None} == unknown
    assert {name for name, each in found.items() if "guessed" in each} == unknown
    for name in found.keys() - unknown:
        np.save(f"out/{name}.npy", np.float32(seen[name]).reshape(32, 4))
        found[name] |= {"expect": {"y": {"file": f"{name}.npy"}}, "tolerance": {"abs": 0.01}, "probes": "none"}
    assert_all_pass(run_edited(run_config, {name: found[name] for name in made.keys() - unknown}))
