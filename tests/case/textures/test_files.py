"""PNG and .npy files as a texture's input, and as its result."""

import io

import numpy as np
import png
import pytest
from texture_checks import COPY, only_case

from gpureport.config.loader import load_config
from gpureport.errors import ConfigError
from gpureport.numerics.textures.images import read_png
from gpureport.plan.cases import plan_cases

CODES = np.random.default_rng(0).integers(0, 256, (6, 7, 4), np.uint8)
OPAQUE = np.dstack([CODES[..., :3], np.full((6, 7), 255, np.uint8)])
FROM_PNG = COPY.with_keys(shapes=None, inputs={"src": {"file": "in.png"}}, dispatch="src.shape[1], src.shape[0]")


@pytest.mark.parametrize(
    ("pixels", "mode", "seen"),
    [
        (CODES, "RGBA", CODES),
        (CODES[..., :3], "RGB", OPAQUE),
        (CODES[..., :2], "LA", CODES[..., [0, 0, 0, 1]]),
        (CODES.astype(np.uint16) * 257, "RGBA;16", CODES),
        (CODES[..., :1] // 128, "L;1", np.dstack([CODES[..., [0, 0, 0]] // 128 * 255, OPAQUE[..., 3]])),
    ],
)
def test_a_png_fills_a_texture_as_a_browser_would(project, run_config, tmp_path, pixels, mode, seen):
    png.from_array(pixels.reshape(6, -1).tolist(), mode).save(tmp_path / "in.png")
    np.save(tmp_path / "out.npy", seen / 255)
    sample = FROM_PNG.with_keys(expect={"dst": {"file": "out.npy"}}, tolerance="exact")
    assert only_case(run_config(project(sample.config, sample.kernel))).status == "passed"


def test_a_png_may_be_the_wanted_result_and_bytes_are_codes(project, run_config, tmp_path):
    np.save(tmp_path / "in.npy", CODES)
    for name, pixels in (("right", CODES), ("wrong", CODES ^ 2)):
        png.from_array(pixels.reshape(6, -1).tolist(), "RGBA").save(tmp_path / f"{name}.png")
    sample = FROM_PNG.with_keys(
        shapes={"name": ["right", "wrong"]},
        inputs={"src": {"file": "in.npy", "format": "rgba8unorm"}},
        expect={"dst": {"file": "{name}.png"}},
    )
    assert [case.status for case in run_config(project(sample.config, sample.kernel)).cases] == ["passed", "failed"]


@pytest.mark.parametrize("length", [0, 4, 40, 100])
def test_a_broken_png_is_a_located_error(project, tmp_path, length):
    png.from_array(CODES.reshape(6, -1).tolist(), "RGBA").save(path := tmp_path / "in.png")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ConfigError, match=r"gpureport.yml:\d+.*in.png' is not a readable PNG"):
        plan_cases(load_config(project(FROM_PNG.config, FROM_PNG.kernel)))


def test_values_that_the_format_cannot_hold_are_refused(project, run_config, tmp_path):
    np.save(tmp_path / "in.npy", CODES.astype(np.float32))
    sample = FROM_PNG.with_keys(inputs={"src": {"file": "in.npy", "format": "rgba8unorm"}})
    assert "which cannot hold the" in only_case(run_config(project(sample.config, sample.kernel))).message


def with_chunk(chunk, pixels, **kind):
    png.Writer(7, 6, **kind).write(stream := io.BytesIO(), pixels.reshape(6, -1).tolist())
    header, *rest = png.Reader(bytes=stream.getvalue()).chunks()
    png.write_chunks(stream := io.BytesIO(), [header, chunk, *rest])
    return stream.getvalue()


@pytest.mark.parametrize(
    "chunk", [(b"sBIT", b"\5\6\5"), (b"sBIT", b"\0"), (b"gAMA", b"\0\0\xb1\x8f"), (b"bKGD", b"\1"), (b"pHYs", b"")]
)
def test_a_chunk_that_only_informs_changes_no_sample(chunk):
    colours, indices = CODES[..., :3], np.arange(42)
    assert np.array_equal(read_png(with_chunk(chunk, colours, greyscale=False)), colours)
    assert np.array_equal(read_png(with_chunk(chunk, indices, palette=colours.reshape(-1, 3).tolist())), colours)
    deep = CODES[..., :1].astype(np.uint16) * 251
    assert np.array_equal(read_png(with_chunk(chunk, deep, greyscale=True, bitdepth=16)), deep)


def test_a_transparent_colour_is_part_of_the_pixels():
    content = with_chunk((b"sBIT", b"\5\6\5"), CODES[..., :3], greyscale=False, transparent=CODES[0, 0, :3].tolist())
    wanted = OPAQUE.copy()
    wanted[0, 0, 3] = 0
    assert np.array_equal(read_png(content), wanted)
