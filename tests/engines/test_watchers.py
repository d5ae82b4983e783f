"""What a Watcher is told, and what it may change."""

import numpy as np
from engines.running import job_of, kernel_of

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.simulation import Conditions, simulate


def watched(body, watcher):
    kernel = kernel_of(f"""enable subgroups;
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    var<workgroup> count: atomic<u32>; var<workgroup> word: u32;
    fn put(p: ptr<storage, u32, read_write>, value: u32) {{ *p = value; }}
    @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {{ {body} }}""")
    job = job_of(kernel, {"out": np.arange(4, dtype=np.uint32)})
    return simulate([job.contents], job.commands, Conditions(), [watcher])[0]["out"].view(np.uint32).tolist()


class Recorder(Watcher):
    def __init__(self):
        self.events, self.statements = [], []

    def started(self, part):
        self.source = part.dispatch.kernel.module.source

    def note(self, thread, action, term, address):
        offsets = thread.active.spread(address.offset).tolist()
        self.events.append((action, self.source.text_of(term), address.variable.name, offsets))

    def reached(self, thread, statements):
        self.statements += map(self.source.text_of, statements)

    def loaded(self, thread, reference, address, value):
        self.note(thread, "load", reference, address)
        return value

    def storing(self, thread, reference, address, value):
        self.note(thread, "store", reference, address)
        return value

    def updating(self, thread, call, address, operands):
        self.note(thread, "atomic", call, address)

    def synchronised(self, thread, barrier):
        self.events.append(barrier.name)


def test_it_sees_each_access_in_order_with_its_lanes():
    body = """if i > 1u && out[i] == 3u { put(&out[3u - i], atomicAdd(&count, 1u)); }
    storageBarrier();
    out[i] += workgroupUniformLoad(&word);"""
    watched(body, recorder := Recorder())
    assert recorder.events == [
        ("load", "out[i]", "out", [8, 12]),
        ("atomic", "atomicAdd(&count, 1u)", "count", [0]),
        ("store", "*p", "out", [0]),
        "storageBarrier",
        ("load", "out[i]", "out", [0, 4, 8, 12]),
        "workgroupUniformLoad",
        ("load", "&word", "word", [0] * 4),
        "workgroupUniformLoad",
        ("store", "out[i]", "out", [0, 4, 8, 12]),
    ]


def test_it_is_told_once_of_each_statement_that_is_reached():
    watched("for (var k = 0; k < 3; k++) { if i > 9u { out[0] = 1u; } else { out[1] = 2u; } }", recorder := Recorder())
    assert (recorder.statements.count("out[0] = 1u"), recorder.statements.count("out[1] = 2u")) == (0, 1)


class Filler(Watcher):
    """Puts 99 wherever WGSL leaves a value open."""

    def loaded(self, thread, reference, address, value):
        return self.strayed(thread, address.strays[0], value) if address.strays else value

    def strayed(self, thread, stray, value):
        return np.where(stray.flags, np.uint32(99), value)

    def borrowed(self, thread, call, flags, is_uneven, value):
        return np.where(flags, np.uint32(99), value)


def test_it_may_choose_the_values_that_are_left_open():
    assert watched("out[i] = out[i + 2u];", Filler()) == [2, 3, 99, 99]
    assert watched("out[i] = vec3(7u)[i32(i) - 1];", Filler()) == [99, 7, 7, 7]
    assert watched("if i != 2u { out[i] = subgroupShuffleDown(i, 1u); }", Filler()) == [1, 99, 2, 99]
    assert watched("if i < 2u { out[i] = out[i + 2u]; }", Filler()) == [2, 3, 2, 3]


class Doubler(Watcher):
    def computed(self, thread, term, name, operands, value):
        return value * 2 if name == "+" else value


def test_it_sees_operations_only_on_request():
    body, watcher = "out[i] += i + 1u;", Doubler()
    assert watched(body, watcher) == [1, 3, 5, 7]
    watcher.watches_operations = True
    assert watched(body, watcher) == [4, 10, 16, 22]
