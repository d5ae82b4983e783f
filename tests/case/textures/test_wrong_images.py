"""What a finding says and shows of a wrong texture."""

import numpy as np
import pytest
from sample_checks import Sample
from texture_checks import only_case

from gpureport.numerics.patterns import describe_position
from gpureport.numerics.textures.images import pictures_of, read_png
from gpureport.report import junit, markdown, page, report_json, sarif

RGBA = ("y", "x", "channel")


def copy(edit, dimension="2d", format_="rgba8unorm", shape=(6, 7, 4), dispatch="7, 6"):
    """Copies a texture, but for what `edit` does to the texel v at `id`."""
    at = {"1d": "id.x", "2d": "id.xy", "2d_array": "id.xy, id.z", "3d": "id"}[dimension]
    kernel = f"""@group(0) @binding(0) var src: texture_{dimension}<f32>;
@group(0) @binding(1) var dst: texture_storage_{dimension}<{format_}, write>;
@compute @workgroup_size(1)
fn main(@builtin(global_invocation_id) id: vec3u) {{
    var v = textureLoad(src, {at}, 0);
    {edit}
    textureStore(dst, {at}, v);
}}
"""
    inputs = {"src": {"shape": list(shape), "format": format_}}
    return Sample(kernel, {"inputs": inputs, "dispatch": dispatch, "expect": {"dst": "src"}})


LAST_COLUMN = copy("if id.x == 6 { v = 1 - v; }")
SECOND_LEVEL = copy("if id.y == 2 { v = 1 - v; }").with_keys(
    inputs={"src": {"shape": [3, 4, 4], "format": "rgba8unorm"}},
    outputs={"t": {"shape": [6, 8, 4], "mips": 2}},
    dispatch=None,
    passes=[{"clear": "t.mip0"}, {"dispatch": "4, 3", "bind": {"dst": "t.mip1"}}],
    expect={"t.mip1": "src"},
)
FAULTS = {
    "only the last column, x = 6": (LAST_COLUMN, RGBA, (6, 7), None),
    "only the last row, y = 2": (SECOND_LEVEL, RGBA, (3, 4), None),
    "only the first row, y = 0, in layer 1, in the green channel": (
        copy("if id.y == 0 && id.z == 1 { v.g = 9 - v.g; }", "2d_array", "rg32float", (3, 6, 7, 2), "7, 6, 3"),
        ("layer", *RGBA),
        (6, 7),
        1,
    ),
    "only the last slice, z = 2": (
        copy("if id.z == 2 { v = 9 - v; }", "3d", "r32float", (3, 6, 7), "7, 6, 3"),
        ("z", "y", "x"),
        (6, 7),
        2,
    ),
    "only the columns from x = 4": (
        copy("if id.x > 3 { v = 9 - v; }", format_="r32float", shape=(6, 7, 1)),
        RGBA,
        (6, 7),
        None,
    ),
    "only the texels whose x is 1 modulo 4": (
        copy("if id.x % 4 == 1 { v = 1 - v; }", "1d", shape=(20, 4), dispatch="20"),
        ("x", "channel"),
        (1, 20),
        None,
    ),
}


@pytest.mark.parametrize("pattern", FAULTS)
def test_a_wrong_texture_is_told_by_x_y_layer_and_channel(run_sample, pattern):
    sample, axes, size, layer = FAULTS[pattern]
    finding = only_case(run_sample(sample, quick=True)).finding
    assert (finding.pattern, finding.axes) == (pattern, axes)
    assert (finding.error_map.shape, finding.error_map.layer, finding.pictures.layer) == (size, layer, layer)
    in_map = np.array([list(row) for row in finding.error_map.cells]) != "."
    assert np.array_equal(in_map, read_png(finding.pictures.difference)[..., 0] > 0)


def test_wrong_alpha_is_named_in_every_format_and_shown_first(run_sample):
    report = run_sample(copy("if id.x == 3 && id.y == 2 { v.a = 1 - v.a; }"), quick=True)
    report = report_json.parse(report_json.render(report), "report.json")
    for each in (junit, markdown, page, sarif):
        text = each.render(report).decode()
        assert "only the texel at x = 3, y = 2, in the alpha channel" in text
        assert "(x = 3, y = 2, alpha)" in text
    alpha = only_case(report).finding.pictures
    assert alpha.is_alpha
    assert np.argwhere((read_png(alpha.got) != read_png(alpha.wanted)).any(axis=-1)).tolist() == [[2, 3]]
    assert alpha.other.got == alpha.other.wanted
    html = page.render(report).decode()
    assert html.index('alt="Got, alpha"') < html.index('alt="Got"')


def test_texels_with_no_reference_have_a_map_by_x_and_y(run_sample):
    sample = copy("if id.x == 6 { return; }").with_keys(expect=None, outputs={"dst": [6, 7, 4]})
    report = run_sample(sample, quick=True)
    assert "never written (only the last column, x = 6); at [" in only_case(report).message
    summary = markdown.render(report).decode()
    assert "dst (7 wide, 6 high)" in summary
    assert summary.count("\n......#") == 6


@pytest.mark.parametrize(
    ("parts", "pattern"),
    [
        ([np.s_[:]], "every texel"),
        ([np.s_[..., 3]], "only the alpha channel"),
        ([np.s_[:, 4, :3]], "only the column at x = 4, in the red, green and blue channels"),
        ([np.s_[2:5, 8:]], "only the columns from x = 8, in the rows from y = 2 to 4"),
        ([np.s_[1:], np.s_[:, 2:]], "only the columns from x = 2, and the rows from y = 1"),
        ([np.s_[-1], np.s_[:, -1]], "only the last column, x = 11, and the last row, y = 9"),
        ([np.s_[:2], np.s_[-2:], np.s_[:, :2], np.s_[:, -2:]], "only the border, 2 texels wide"),
        ([np.s_[:, 0], np.s_[:, -1]], "only the first and last columns"),
        ([np.s_[1::2]], "only the rows whose y is 1 modulo 2"),
        ([np.s_[1, 1], np.s_[2, 2], np.s_[7, 3]], ""),
    ],
)
def test_the_shape_of_the_wrong_texels_is_named(parts, pattern):
    wrong = np.zeros((10, 12, 4), bool)
    for part in parts:
        wrong[part] = True
    assert describe_position(wrong, RGBA) == pattern


@pytest.mark.parametrize("value", [0.25, 2.0, np.nan])
def test_one_wrong_column_shows_in_the_small_picture_of_a_large_image(value):
    wanted = np.ones((300, 500))
    got = np.where(np.arange(500) == 499, value, wanted)
    pictures = pictures_of(got, wanted, got != wanted, ("y", "x"))
    differs = (read_png(pictures.got) != read_png(pictures.wanted)).any(axis=-1)
    assert differs.shape == (100, 125)
    assert differs[:, -1].all()
    assert not differs[:, :-1].any()
