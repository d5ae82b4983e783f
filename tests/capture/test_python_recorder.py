"""What the Python recorder writes of real programs."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from records import record

pytestmark = pytest.mark.usefixtures("here")
OPENING = "from steps import *\nqueue, good, y = device.queue, pipeline('good'), buffer([7, 0])\n"
DRAWING = '''
def draw(encoder, texture, red):
    color = {"view": texture.create_view(), "load_op": "clear", "store_op": "store", "clear_value": (red, 0, 0, 1)}
    encoder.begin_render_pass(color_attachments=[color]).end()
    return encoder
def look(encoder, *times):
    step = encoder.begin_compute_pass()
    step.set_pipeline(looking)
    step.set_bind_group(0, group)
    for _ in range(2):
        step.dispatch_workgroups(1)
    step.end()
    return encoder
looking = pipeline("look", code="""@group(0) @binding(0) var t: texture_2d<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1) fn main() { y[1] += u32(textureLoad(t, vec2(0), 0).r); }""")
image = device.create_texture(size=(1, 1, 1), format="rgba8unorm", usage="RENDER_ATTACHMENT|TEXTURE_BINDING|COPY_SRC")
entries = [{"binding": 0, "resource": image}, {"binding": 1, "resource": y}]
group = device.create_bind_group(layout=looking.get_bind_group_layout(0), entries=entries)
new, submit = device.create_command_encoder, lambda *encoders: queue.submit(each.finish() for each in encoders)
'''


def recorded(code, exit_code=0, **limits):
    Path("main.py").write_text(OPENING + code)
    ended, (records,) = record(sys.executable, "main.py", **limits)
    assert (ended, records.of("trouble")) == (exit_code, [])
    return records


@pytest.mark.parametrize("program", ["tour.py", "textures.py"])
def test_a_program_prints_the_same_and_every_id_is_declared_before_its_use(program, capfd):
    alone = subprocess.run([sys.executable, program], capture_output=True, text=True)
    code, (records,) = record(sys.executable, program)
    assert (code, *capfd.readouterr()) == (0, alone.stdout, alone.stderr)
    assert (records.of("trouble"), records[-1]) == ([], {"record": "end"})
    names = ("device", "buffer", "texture", "view", "sampler", "shader", "code", "pipeline", "data", "site", "snapshot")
    declared = set()
    for each in records:
        for part in (each, *each.get("entries", ())):
            assert {part[name] for name in names if name in part} | {*part.get("bind_groups", ())} <= declared
        if "id" in each and each["record"] != "destroy":
            assert each["id"] not in declared
            declared.add(each["id"])


def test_uploads_copies_and_reads_are_logged_in_order_at_the_programs_lines():
    records = recorded(
        "a = device.create_buffer(label='a', size=16, usage='COPY_SRC|COPY_DST')\n"
        "b = device.create_buffer(size=16, usage='COPY_DST|MAP_READ')\n"
        "for _ in range(2): queue.write_buffer(a, 4, np.uint32([1, 2, 3]), 4)\n"
        "run(good, y, 3, before_submit=lambda: queue.write_buffer(a, 0, b'abcdefgh', size=4))\n"
        "encoder = device.create_command_encoder()\n"
        "encoder.clear_buffer(b, 8)\n"
        "encoder.copy_buffer_to_buffer(a, 4, b, 0, size=8)\n"
        "queue.submit([encoder.finish()])\n"
        "b.map_sync('READ'); assert b.read_mapped(0, 8).cast('I').tolist() == [2, 3]\n"
        "queue.read_buffer(a, 4)\n"
        "del a; run(good, y); b.destroy()"
    )
    kinds = records.kinds("write", "dispatch", "submit", "clear", "copy", "read", "destroy", "finished")
    assert " ".join(kinds) == (
        "write write write dispatch write submit finished clear copy submit read finished read "
        "dispatch destroy submit destroy finished"
    )
    made, first, second, late = records.of("write")
    assert (made["is_mapped"], records.data(made)) == (True, np.uint32([7, 0]).tobytes())
    assert (first, first["offset"], records.data(first)) == (second, 4, np.uint32([2, 3]).tobytes())
    assert (records.data(late), records.named(late["buffer"])["label"]) == (b"abcd", "a")
    assert [(each["offset"], each["size"]) for each in records.of("clear") + records.of("read")] == [
        (8, 8),
        (0, 8),
        (4, 12),
    ]
    dispatch = records.of("dispatch")[0]
    assert (dispatch["groups"], records.of("submit")[0]["commands"]) == ([3, 1, 1], [dispatch["encoder"]])
    calls = records.named(dispatch["site"])["calls"]
    assert ([Path(call["file"]).name for call in calls], calls[1]["line"]) == (["steps.py", "main.py"], 6)
    assert records.of("buffer")[0]["usage"] == 128 | 256
    assert records.of("device")[0]["limits"]["maxTextureDimension2D"] >= 8192


def test_dynamic_offsets_indirect_counts_and_a_promised_pipeline():
    records = recorded(
        "entry = {'binding': 0, 'visibility': 4, 'buffer': {'type': 'storage', 'has_dynamic_offset': True}}\n"
        "layouts = [device.create_bind_group_layout(entries=iter([entry]))]\n"
        "layout = device.create_pipeline_layout(bind_group_layouts=layouts)\n"
        "import steps; stage = {'module': device.create_shader_module(code=steps._CODE)}\n"
        "kernel = device.create_compute_pipeline_async(label='late', layout=layout, compute=stage).sync_wait()\n"
        "run(kernel, buffer(range(128)), buffer([2, 1, 1]), offsets=iter([256]), size=4)"
    )
    (dispatch,) = records.of("dispatch")
    (entry,) = records.named(dispatch["bind_groups"][0])["entries"]
    assert (dispatch["offsets"], entry["is_dynamic"], entry["size"]) == ([[256]], True, 4)
    assert records.named(dispatch["indirect"]["buffer"])["size"] == 12
    assert records.named(dispatch["pipeline"])["label"] == "late"


def test_a_mapped_write_of_odd_length_keeps_the_rest_of_its_word():
    records = recorded(
        "up = device.create_buffer_with_data(data=b'12345678', usage='MAP_WRITE|COPY_SRC')\n"
        "up.map_sync('WRITE'); up.write_mapped(b'abcde'); up.unmap()"
    )
    assert records.data(records.of("write")[-1]) == b"abcde678"


def test_only_what_was_drawn_gets_a_snapshot_and_only_once():
    records = recorded(
        f"{DRAWING}submit(look(new()))\n"
        "submit(look(draw(new(), image, 1))); submit(look(new()))\n"
        "later = look(new()); submit(draw(new(), image, 0), later)\n"
        "texels = device.create_buffer(size=256, usage='STORAGE|COPY_DST')\n"
        "copying = draw(new(), image, 1)\n"
        "copying.copy_texture_to_buffer({'texture': image}, {'buffer': texels, 'bytes_per_row': 256}, (1, 1, 1))\n"
        "submit(copying); run(good, texels); run(good, texels)"
    )
    assert [records.data(each)[:4] for each in records.of("contents")] == [
        b"\xff\0\0\xff",
        b"\0\0\0\xff",
        b"\xff\0\0\xff",
    ]
    inside, caught_up, of_buffer = records.of("snapshot")
    assert inside["encoder"] == records.of("dispatch")[2]["encoder"]
    assert records.of("submit")[3]["commands"][1] == caught_up["encoder"]
    assert (of_buffer["offset"], of_buffer["size"]) == (0, 256)


def test_a_snapshot_catches_up_for_commands_that_also_draw_afterwards():
    records = recorded(f"{DRAWING}later = draw(look(new()), image, 0); submit(draw(new(), image, 1), later)")
    assert [records.data(each)[:4] for each in records.of("contents")] == [b"\xff\0\0\xff"]


@pytest.mark.parametrize(("access", "writes"), [("read", 1), ("read_write", 2)])
def test_a_draw_writes_only_the_buffers_that_its_shader_may_write(access, writes):
    records = recorded(
        f"{DRAWING}module = device.create_shader_module(code='''@group(0) @binding(0) var<storage, {access}> y: f32;\n"
        "@vertex fn v() -> @builtin(position) vec4f { return vec4f(); }\n"
        "@fragment fn f() -> @location(0) vec4f { return vec4f(y); }''')\n"
        "fragment = {'module': module, 'targets': [{'format': image.format}]}\n"
        "painter = device.create_render_pipeline(layout='auto', vertex={'module': module}, fragment=fragment)\n"
        "entries = [{'binding': 0, 'resource': y}]\n"
        "bound = device.create_bind_group(layout=painter.get_bind_group_layout(0), entries=entries)\n"
        "bundle = device.create_render_bundle_encoder(color_formats=[image.format])\n"
        "bundle.set_pipeline(painter); bundle.set_bind_group(0, bound); bundle.draw(3)\n"
        "encoder, color = new(), {'view': image.create_view(), 'load_op': 'load', 'store_op': 'store'}\n"
        "step = encoder.begin_render_pass(color_attachments=[color])\n"
        "step.execute_bundles([bundle.finish()]); step.end(); submit(encoder); run(good, y)"
    )
    (draw,) = records.of("draw")
    assert (len(draw["reads"]), len(draw["writes"]), len(records.of("snapshot"))) == (2, writes, writes - 1)


def test_what_a_kernel_in_glsl_wrote_gets_a_snapshot():
    glsl = (
        "#version 450\nlayout(local_size_x = 1) in; layout(binding = 0) buffer Y { uint y; }; void main() { y += 2u; }"
    )
    records = recorded(f"run(pipeline('comp', code={glsl!r}), y); run(good, y); run(good, y)")
    assert [records.data(each)[0] for each in records.of("contents")] == [9]


def test_a_compressed_texture_gets_a_snapshot():
    records = recorded(
        "import steps\n"
        "device = steps.device = device.adapter.request_device_sync(required_features=['texture-compression-bc'])\n"
        f"queue, y = device.queue, buffer([0, 0])\n{DRAWING}"
        "image = device.create_texture(size=(4, 4, 1), format='bc1-rgba-unorm', usage='COPY_DST|TEXTURE_BINDING')\n"
        "entries[0]['resource'] = image\n"
        "group = device.create_bind_group(layout=looking.get_bind_group_layout(0), entries=entries)\n"
        "queue.write_texture({'texture': image}, bytes([255] * 2 + [0] * 6), {'bytes_per_row': 8}, (4, 4, 1))\n"
        "submit(look(new()))"
    )
    assert [records.data(each) for each in records.of("contents")] == [np.ones(64, np.float32).tobytes()]


def test_a_buffer_that_allows_no_copy_still_cannot_be_read():
    records = recorded("try: queue.read_buffer(y)\nexcept wgpu.GPUValidationError: raise SystemExit(3)", 3)
    assert not records.of("read")


REFUSED = "run(good, y, offsets=[0])"


@pytest.mark.parametrize(
    ("code", "exit_code", "is_caught"),
    [
        (REFUSED, 1, False),
        (f"try: {REFUSED}\nexcept wgpu.GPUValidationError: pass", 0, True),
        (f"import threading; threading.Thread(target=lambda: {REFUSED}).start()", 0, False),
        (f"import atexit; atexit.register(lambda: {REFUSED})", 0, False),
    ],
)
def test_a_refusal_says_whether_it_was_caught(code, exit_code, is_caught):
    records = recorded(code, exit_code)
    last = records.of("refused")[-1]
    assert (last["encoder"], last["is_caught"]) == (records.of("dispatch")[0]["encoder"], is_caught)


def test_work_on_a_lost_device_is_not_finished():
    """No driver loses a device on request, so the program calls what the driver would."""
    lose = (
        "from wgpu.backends.wgpu_native._api import ffi, lib, to_c_string_view as text\n"
        "device._device_lost_callback(ffi.NULL, lib.WGPUDeviceLostReason_Unknown, text('hung'), ffi.NULL, ffi.NULL)"
    )
    records = recorded(f"run(good, y)\n{lose}\nrun(pipeline('late'), y)")
    assert (records.of("finished")[-1]["submits"], records[-1]) == (1, {"record": "lost", "message": "hung"})


def test_a_process_that_dies_inside_submit_leaves_that_submit_last():
    records = recorded("run(good, y); run(good, y, before_submit=y.destroy)", 128 + signal.SIGABRT)
    assert records.kinds("submit", "returned", "end") == ["submit", "returned", "submit"]


def test_work_is_finished_only_as_far_as_the_program_or_the_recorder_waited():
    waited = "run(good, y); run(good, y); queue.on_submitted_work_done_sync()"
    records = recorded(f"import os\n{waited}; run(good, y); os._exit(0)")
    assert [each["submits"] for each in records.of("finished")] == [1, 2]
    assert (len(records.of("returned")), records.of("end")) == (3, [])


def test_work_that_outlasts_the_wait_at_the_end_is_not_finished():
    slow = (
        "@group(0) @binding(0) var<storage, read_write> y: atomic<u32>;"
        "@compute @workgroup_size(1) fn main() { for (var i = 0; i < 10000; i++) { atomicAdd(&y, 1u); } }"
    )
    impatient = "import sys; sys.modules['_gpureport_recorder.submits'].PATIENCE_S = 0.01"
    records = recorded(f"{impatient}\nrun(pipeline('slow', code={slow!r}), y, 3000)")
    assert records.kinds("returned", "finished", "end") == ["returned"]


def test_threads_share_a_recording():
    records = recorded(
        "import threading\n"
        "for _ in range(4): threading.Thread(target=lambda: [run(good, y) for _ in range(50)]).start()"
    )
    submitted = sorted(number for each in records.of("submit") for number in each["commands"])
    assert submitted == sorted(each["encoder"] for each in records.of("dispatch"))
    assert records.kinds("submit", "returned") == ["submit", "returned"] * 200
    assert records.of("finished")[-1]["submits"] == 200


def test_a_forked_child_has_a_recording_of_its_own_and_ends_it():
    Path("main.py").write_text(
        "import multiprocessing, wgpu.backends.wgpu_native\n"
        "def work():\n    import steps as s\n    s.run(s.pipeline('a'), s.buffer([7]))\n"
        "child = multiprocessing.get_context('fork').Process(target=work); child.start(); child.join(); work()"
    )
    code, recordings = record(sys.executable, "main.py")
    assert (code, [each.kinds("dispatch", "finished", "end") for each in recordings]) == (
        0,
        [["dispatch", "finished", "end"]] * 2,
    )


def test_past_the_limit_work_is_only_counted():
    records = recorded("for _ in range(100): run(good, y)\nrun(pipeline('late'), y)", recordingMib=0.01)
    after = records[records.index({"record": "full", "mib": 0.01}) + 1 :]
    assert {each["record"] for each in after} == {"more", "bytes", "shader", "pipeline", "finished", "end"}
    assert len(records.of("submit")) + sum(each["dispatches"] for each in records.of("more")) == 101
    labels = {records.named(id_)["label"] for each in records.of("more") for id_ in each["pipelines"]}
    assert labels == {"good", "late"}


def test_a_full_disk_stops_the_recording_and_not_the_program():
    code = "import resource\nrun(good, y); resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); run(good, y)"
    assert recorded(code).kinds("submit", "end") == ["submit"]


def test_a_program_may_take_over_the_recordings_descriptor():
    records = recorded(
        "import glob, os\nrun(good, y)\n"
        "(path,) = glob.glob(os.environ['GPUREPORT_CAPTURE'] + '/*.recording')\n"
        "links = [link for link in glob.glob('/proc/self/fd/*') if os.path.realpath(link) == os.path.realpath(path)]\n"
        "os.dup2(os.open('own', os.O_CREAT | os.O_WRONLY), int(os.path.basename(links[0]))); run(good, y)"
    )
    assert (len(records.of("submit")), Path("own").read_bytes()) == (2, b"")


def test_a_program_is_told_the_subgroup_size_that_was_asked_for():
    code = "info = device.adapter.info\nassert info.subgroup_min_size == info['subgroup_max_size'] == 64"
    told = {"record": "subgroup_size", "least": 64, "greatest": 64, "is_pretended": True}
    assert recorded(code, subgroupSize=64).of("subgroup_size") == [told]
    assert not recorded("print(device.adapter.info['device'], device.adapter.summary)", subgroupSize=64).of(
        "subgroup_size"
    )


def test_memory_does_not_grow_with_the_steps():
    recorded(
        "import gc, sys\nuniform = device.create_buffer(size=4, usage='UNIFORM|COPY_DST')\n"
        "def blocks_after(steps):\n"
        "    for step in steps:\n"
        "        queue.write_buffer(uniform, 0, np.uint32([step]))\n"
        "        if step % 5 == 0: run(good, buffer([0]))\n"
        "    gc.collect()\n"
        "    return sys.getallocatedblocks()\n"
        "assert -blocks_after(range(4500)) + blocks_after(range(4500, 4500 + 4096)) < 500"  # a cycle of the table
    )
