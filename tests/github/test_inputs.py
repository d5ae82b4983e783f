from pathlib import Path

import pytest

from gpureport.capture.folder import DEFAULT_FOLDER
from gpureport.errors import ConfigError
from gpureport.github.inputs import Inputs
from gpureport.places import Place


def test_names_take_hyphens_or_underscores_and_empty_is_unset():
    for variable in ("INPUT_FAIL-ON-ERROR", "INPUT_FAIL_ON_ERROR"):
        environment = {"INPUT_FAIL-ON-ERROR": "", "INPUT_SEED": " \n", variable: "False"}
        inputs = Inputs.from_environment(environment)
        assert inputs.switch("fail-on-error", default=True) is False
        assert inputs.arguments() == ["run", "--out=gpureport-results"]


def test_each_value_stays_one_argument():
    values = {"filter": "-m[a=1, b=2]", "adapter": "RTX 4090, intel\nsoftware", "quick": "true", "bench": "false"}
    assert Inputs(values).arguments()[2:] == [
        "-k=-m[a=1, b=2]",
        "--adapter=RTX 4090",
        "--adapter=intel",
        "--adapter=software",
        "--quick",
    ]


def test_a_capture_is_the_config_and_its_command_is_no_argument():
    inputs = Inputs({"capture": "npm test", "capture-directory": "/", "shard": "1/2"})
    assert inputs.arguments()[2:] == [f"--config=/{DEFAULT_FOLDER}/gpureport.yml", "--shard=1/2"]


def test_a_base_and_accepted_findings_join_the_run():
    inputs = Inputs({"against": ".", "reuse": "missed", "accepted": f"{__file__}\n."})
    assert inputs.arguments()[2:] == ["--against=.", "--reuse=missed", f"--accepted={__file__}", "--accepted=."]


def test_benchmarks_join_the_run():
    assert Inputs({"bench": "true", "baseline": __file__}).arguments()[2:] == [f"--baseline={__file__}", "--bench"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"quick": "yes"}, "input 'quick': expected true or false"),
        ({"config": "missing.yml"}, "input 'config': there is no file"),
        ({"merge": "nowhere/*.json"}, "input 'merge': no file matches"),
        ({"merge": ","}, "input 'merge': no file matches"),
        ({"merge": "*", "shard": "1/2"}, "input 'shard': it has no effect"),
        ({"merge": "*", "against": "."}, "input 'against': it has no effect"),
        ({"against": "missing.yml"}, "input 'against': there is no file"),
        ({"accepted": "missing.yml"}, "input 'accepted': there is no file"),
        ({"capture-out": "here"}, "input 'capture-out': it goes with 'capture'"),
        ({"check": "false"}, "input 'check': it goes with 'capture'"),
        ({"capture": "make", "config": __file__}, "input 'config': a capture writes"),
        ({"capture": "make", "merge": "*"}, "input 'merge': it runs nothing"),
        ({"capture": "make", "check": "false", "strict": "true"}, "input 'strict': it has no effect"),
        ({"capture": "make", "capture-directory": "missing"}, "input 'capture-directory': there is no folder"),
        ({"capture": "make", "against": "gpureport-capture/gpureport.yml"}, "input 'against': .* captures into"),
        ({"capture": "make", "capture-out": "a", "out": "a/b"}, "input 'out': .* captures into"),
    ],
)
def test_a_bad_input_is_named(values, message):
    with pytest.raises(ConfigError, match=message):
        Inputs(values).arguments()


def test_merge_expands_globs_and_lists_a_file_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("parts/b", "parts/a [1]"):
        Path(folder).mkdir(parents=True)
        Path(folder, "report.json").touch()
    inputs = Inputs({"merge": "./parts/a [1]/report.json\n**/report.json", "quick": "false", "out": "all"})
    assert inputs.arguments() == ["merge", "--out=all", "--", "parts/a [1]/report.json", "parts/b/report.json"]


def test_only_an_unlocated_error_about_a_given_flag_is_reworded():
    inputs = Inputs({"seed": "x"})
    refusal = ConfigError("argument --seed: not a number (see `gpureport run --help`)")
    assert str(inputs.reword(refusal)) == "input 'seed': not a number"
    for error in (ConfigError("argument --jobs: bad"), ConfigError("unlike --seed", Place("gpureport.yml"))):
        assert inputs.reword(error) is error


def test_packages_split_as_on_a_command_line():
    text = "scipy>=1.11\n'a; os_name == \"nt\"' -r ci\\hooks.txt"
    assert Inputs({"packages": text}).words("packages") == ["scipy>=1.11", 'a; os_name == "nt"', "-r", "ci\\hooks.txt"]
    with pytest.raises(ConfigError, match="input 'packages'"):
        Inputs({"packages": "'scipy"}).words("packages")


def test_strict_goes_with_a_run_and_with_a_merge():
    assert Inputs({"strict": "true"}).arguments()[2:] == ["--strict"]
    assert Inputs({"strict": "true", "merge": __file__}).arguments()[2:] == ["--strict", "--", __file__]
    assert Inputs({"strict": "false", "merge": __file__}).arguments()[2:] == ["--", __file__]
