"""The records that the JavaScript recorder writes, on real Dawn."""

from pathlib import Path

import numpy as np
import pytest
from javascript_logs import logs_of_command

OPENING = 'import { buffer, device, encode, pipeline, run } from "./steps.mjs";\n'


def log_of(code, **settings):
    Path("main.mjs").write_text(f'{OPENING}const [good, y] = [pipeline("good"), buffer([7])];\n{code}')
    [log] = logs_of_command("node", "main.mjs", **settings)
    assert not log.of("trouble")
    return log


def test_a_long_loop_is_whole_with_each_call_at_its_line_and_equal_bytes_once():
    log = log_of("""for (let i = 0; i < 3000; i++) {
        device.queue.writeBuffer(y, 0, Uint32Array.of(9, i % 2), 1);
        run(good, y);
        run(good, y);
    }""")
    assert [log.calls(each)[-1][1] for each in log.of("dispatch")] == [5, 6] * 3000
    assert [log.by_id[each["data"]]["data"][0] for each in log.of("write")] == [7] + [0, 1] * 1500
    assert len(log.of("bytes")) == 4
    assert log.records[-2:] == [{"record": "finished", "submits": 6000}, {"record": "end"}]


def test_only_the_refused_submit_among_thousands_is_named():
    log = log_of("for (let i = 0; i < 2500; i++) run(good, y, { offsets: i === 1500 ? [0] : [] });")
    assert [(each["submit"], each["is_caught"]) for each in log.of("refused")] == [(1500, False)]


def test_mapping_copies_and_clears():
    log = log_of("""
        const upload = device.createBuffer({ size: 16, usage: 2 | 4 });
        const results = device.createBuffer({ size: 16, usage: 1 | 8 });
        await upload.mapAsync(2);
        new Uint8Array(upload.getMappedRange(8, 4)).fill(5);
        upload.unmap();
        const encoder = device.createCommandEncoder();
        encoder.copyBufferToBuffer(upload, results);
        encoder.clearBuffer(results, 4);
        device.queue.submit([encoder.finish()]);
        await results.mapAsync(1, 8);""")
    _, write, copy, clear, read = log.of("write", "copy", "clear", "read")
    assert (write["offset"], write["is_mapped"], log.by_id[write["data"]]["data"]) == (8, True, b"\5" * 4)
    assert (copy["size"], clear["offset"], clear["size"], read["offset"], read["size"]) == (16, 4, 12, 8, 8)


def test_what_a_bundle_draws_gets_one_snapshot_when_a_dispatch_uses_it():
    log = log_of("""
        const module = device.createShaderModule({ code: `@group(0) @binding(0) var<storage, read_write> y: u32;
          @vertex fn v(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {
            return vec4f(vec2f(vec2(i & 1, i >> 1)) * 4 - 1, 0, 1);
          }
          @fragment fn f() -> @location(0) vec4f { y = 42; return vec4f(); }` });
        const format = "rgba8unorm", fragment = { module, targets: [{ format }] };
        const drawing = device.createRenderPipeline({ layout: "auto", vertex: { module }, fragment });
        const bundler = device.createRenderBundleEncoder({ colorFormats: [format] });
        const entries = [{ binding: 0, resource: { buffer: y } }];
        bundler.setPipeline(drawing);
        bundler.setBindGroup(0, device.createBindGroup({ layout: drawing.getBindGroupLayout(0), entries }));
        bundler.draw(3);
        const view = device.createTexture({ size: [1, 1], format, usage: 16 }).createView();
        const encoder = device.createCommandEncoder();
        const pass = encoder.beginRenderPass({ colorAttachments: [{ view, loadOp: "clear", storeOp: "store" }] });
        pass.executeBundles([bundler.finish()]);
        pass.end();
        device.queue.submit([encoder.finish()]);
        encode(good, y); // never submitted, so its snapshot settles nothing
        run(good, y);
        run(good, y);""")
    assert log.of("buffer")[0]["id"] in log.of("draw")[0]["writes"]
    [contents] = log.of("contents")
    assert contents["snapshot"] == log.of("snapshot")[-1]["id"]
    assert np.frombuffer(log.by_id[contents["data"]]["data"], np.uint32).tolist() == [42]


DRAWING = """
    const image = device.createTexture({ size: [1, 1], format: "rgba8unorm", usage: 1 | 4 | 16 });
    const code = `@group(0) @binding(0) var t: texture_2d<f32>;
      @compute @workgroup_size(1) fn main() { _ = textureLoad(t, vec2(0), 0); }`;
    const compute = { module: device.createShaderModule({ code }) };
    const looking = device.createComputePipeline({ layout: "auto", compute });
    const entries = [{ binding: 0, resource: image.createView() }];
    const group = device.createBindGroup({ layout: looking.getBindGroupLayout(0), entries });
    function draw(red, encoder = device.createCommandEncoder()) {
      const colour = { view: image.createView(), loadOp: "clear", storeOp: "store", clearValue: [red / 255, 0, 0, 0] };
      encoder.beginRenderPass({ colorAttachments: [colour] }).end();
      return encoder;
    }
    function look(encoder = device.createCommandEncoder()) {
      const pass = encoder.beginComputePass();
      pass.setPipeline(looking);
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(1);
      pass.end();
      return encoder;
    }
    const submit = (...encoders) => device.queue.submit(encoders.map((each) => each.finish()));
    const early = look();
"""


@pytest.mark.parametrize(
    ("code", "reds"),
    [
        ("submit(draw(1), early, draw(2)); submit(look());", [1, 2]),
        ("submit(draw(1)); submit(draw(2, early)); submit(look());", [1, 2]),
        ("submit(draw(1, early));", []),
        (
            """const copying = device.createCommandEncoder();
            copying.copyTextureToBuffer({ texture: image }, { buffer: y }, [1, 1]);
            submit(draw(3), copying);
            run(good, y);""",
            [3],
        ),
        (
            """submit(draw(4));
            const refused = look();
            refused.clearBuffer(y, 1);
            submit(refused);
            submit(look());""",
            [0, 4],
        ),
    ],
    ids=["one submit", "drawn again", "drawn only afterwards", "copied", "refused"],
)
def test_snapshots_follow_the_order_in_which_work_ran(code, reds):
    log = log_of(DRAWING + code)
    assert [log.by_id[each["data"]]["data"][0] for each in log.of("contents")] == reds


def test_only_uploads_that_the_device_takes_are_logged():
    log = log_of("""
        await y.mapAsync(2).catch(() => {});
        await y.mapAsync(1, 8, 8).catch(() => {});
        device.queue.writeBuffer(y, 0, Uint32Array.of(9));
        function write(usage, origin, bytes) {
          const texture = device.createTexture({ size: [4, 4], format: "rg16float", mipLevelCount: 2, usage });
          const data = new Uint8Array(bytes).fill(bytes);
          device.queue.writeTexture({ texture, mipLevel: 1, origin }, data, { bytesPerRow: 12 }, [2, 2]);
        }
        write(4, [0, 0], 21);
        write(2, [1, 0], 22);
        write(2, [0, 0], 19);
        write(2, [0, 0], 20);""")
    assert [log.by_id[each["data"]]["data"][0] for each in log.of("write", "write_texture")] == [7, 9, 20]
    assert not log.of("read")


def test_a_submit_to_a_destroyed_device_leaves_later_work_finished():
    log = log_of("""
        const later = await import("./steps.mjs?again");
        run(good, y);
        device.destroy();
        run(good, y);
        later.run(later.pipeline("later"), later.buffer([0]));""")
    assert [(each["submit"], each["is_caught"]) for each in log.of("refused")] == [(1, True)]
    assert log.records[-2:] == [{"record": "finished", "submits": 3}, {"record": "end"}]


def test_work_is_waited_for_on_each_of_two_instances():
    Path("main.mjs").write_text(f"""{OPENING}await import("./steps.mjs?again");
        run(pipeline("good"), buffer([7]));
        process.exit(0);""")
    [log] = logs_of_command("node", "main.mjs")
    assert log.records[-2:] == [{"record": "finished", "submits": 1}, {"record": "end"}]


def test_a_call_in_a_file_whose_name_has_brackets():
    Path("main (1).cjs").write_text(
        'import("./steps.mjs").then((s) => {\ns.run(s.pipeline("good"), s.buffer([7])); });'
    )
    [log] = logs_of_command("node", "main (1).cjs")
    assert log.calls(log.of("dispatch")[0])[-1] == ("main (1).cjs", 2)


def test_past_the_limit_dispatches_are_only_counted():
    code = 'gpureport.limits = { sizes: 2 }; for (let i = 0; i < 500; i++) run(good, y); run(pipeline("late"), y);'
    log = log_of(code, recordingMib=0.02)
    more = log.of("more")
    assert len(log.of("submit")) + sum(each["dispatches"] for each in more) == 501
    assert {log.by_id[id_]["label"] for each in more for id_ in each["pipelines"]} == {"good", "late"}
    assert [each["record"] for each in log.of("full", "end")] == ["full", "end"]


def test_the_program_is_told_the_subgroup_size():
    code = "const { info } = await gpu.requestAdapter(); run(good, y, { counts: info.subgroupMinSize });"
    log = log_of(code, subgroupSize=32)
    assert (log.of("dispatch")[0]["groups"], log.of("subgroup_size")[0]["is_pretended"]) == ([32, 1, 1], True)


def test_a_child_is_recorded_though_its_parent_replaces_the_options():
    Path("child.mjs").write_text(f"{OPENING}run(pipeline(process.argv[2]), buffer([0]));")
    Path("main.mjs").write_text("""import { execSync, spawnSync } from "node:child_process";
        spawnSync("node", ["child.mjs", "given"], { env: { ...process.env, NODE_OPTIONS: "--no-warnings" } });
        process.env.NODE_OPTIONS = "--no-warnings";
        execSync("node child.mjs inherited");""")
    assert [log.kernels() for log in logs_of_command("node", "main.mjs")] == [["given"], ["inherited"]]
