"""The parts of a recording that an earlier run found nothing in are not replayed again."""

import functools
import itertools
import json
import sys
from pathlib import Path

import pytest
from capturing import capture

from gpureport.recording.parts import parts_of
from gpureport.records import replace

pytestmark = pytest.mark.usefixtures("here")
PROGRAM = """from frames import *
F, U = 'array<f32>', 'array<u32>'
order, y, z = buffer([0] * 8, 'u4'), buffer([0] * 8), buffer(range(8))
run(kernel('order', 'order[i] = 7u - i;', order=U), order)
run(kernel('scatter', 'y[order[i]] = 1.0;', order=U, y=F), order, y)
blank = device.create_buffer(size=4, usage='UNIFORM')
scale = kernel('scale', 'z[i] *= w;', z=F, w='f32')
for _ in range(3): run(scale, z, blank)
queue.read_buffer(y), queue.read_buffer(z)
"""


@pytest.fixture
def check(run_config, here):
    folders = (f"out{number}" for number in itertools.count())

    @functools.cache
    def config_of(program):
        Path("main.py").write_text(program)
        ran = capture("-o", folder := next(folders), "--", sys.executable, "main.py")
        assert ran.returncode == 0, ran.stderr
        return here / folder / "gpureport.yml"

    def check(program, earlier=None):
        return run_config(config_of(program), filter="lavapipe/program", earlier={"base": earlier} if earlier else {})

    return check


def counts(report):
    """Of the dispatches that were replayed, and of those that were not."""
    return [int(note.split()[0]) for note in report.cases[0].notes]


def test_only_the_part_that_changed_is_replayed_and_its_faults_are_found(check):
    base = check(PROGRAM)
    assert (base.passed, counts(base)) == (True, [5])
    edited = check(f"# moved\n{PROGRAM}".replace("7u - i", "i"), base)
    assert (edited.passed, counts(edited)) == (True, [2, 3])
    assert "3 dispatches were not replayed again" in edited.cases[0].notes[1]
    assert len(set(edited.cases[0].clean_parts) & set(base.cases[0].clean_parts)) == 1
    (own,) = check(PROGRAM.replace("z[i] *=", "z[i + 1u] *="), base).cases
    assert (own.kind, own.finding.variable) == ("out-of-bounds", "z")


def test_a_fault_in_an_unchanged_kernel_is_found_when_what_feeds_it_changes_and_again_in_the_next_run(check):
    faulty = PROGRAM.replace("7u - i", "8u - i")
    first = check(faulty, check(PROGRAM))
    for report in (first, check(faulty, first)):
        assert (report.cases[0].kind, report.cases[0].finding.variable, counts(report)) == ("out-of-bounds", "y", [5])


def test_a_fault_of_the_host_between_a_new_part_and_an_old_one_is_found_and_another_driver_reuses_nothing(check):
    base = check(PROGRAM)
    unbound = "queue.write_buffer(device.create_buffer(size=4, usage='UNIFORM|COPY_DST'), 0, np.ones(1, 'f4'))"
    (case,) = check(PROGRAM.replace("scale = ", f"{unbound}\nscale = "), base).cases
    assert "nothing ever binds" in case.warnings[0].message
    other = replace(base, adapters=tuple(replace(each, driver="another") for each in base.adapters))
    assert counts(check(PROGRAM, other)) == [5]


def digests(first_id=0, data=b"1234", offset=0, groups=1, size=8, constant=1, is_copied=False, is_late=False):
    """Of two kernels, each on a buffer of its own. The arguments change the first."""
    lines, ids = [{"record": "start", "format": 2}], itertools.count(first_id)

    def add(record, **fields):
        lines.append({"record": record, "id": (id_ := next(ids)), **fields})
        return id_

    def kernel(code, data=b"1234", offset=0, groups=1, size=8, constant=1, is_late=False):
        text, content = ((add("bytes", bytes=len(each)), lines.append(each))[0] for each in (code, data))
        pipeline = add("pipeline", shader=add("shader", code=text), constants={"k": constant})
        entry = {"binding": 0, "buffer": (buffer := add("buffer", size=8)), "size": size}
        step = {"pipeline": pipeline, "bind_groups": [add("bind_group", entries=[entry])], "groups": [groups, 1, 1]}
        lines.append({"record": "dispatch", "encoder": 0, **step})
        write = {"record": "write", "buffer": buffer, "offset": offset, "data": content}
        lines.extend([write, {"record": "submit", "commands": [0]}][:: -1 if is_late else 1])
        return buffer

    buffers = kernel(b"first", data, offset, groups, size, constant, is_late), kernel(b"second")
    if is_copied:
        ends = {"source": buffers[0], "target": buffers[1], "source_offset": 0, "target_offset": 0}
        lines += [{"record": "copy", "encoder": 0, "size": 4, **ends}, {"record": "submit", "commands": [0]}]
    Path("saved").write_bytes(b"".join(e if isinstance(e, bytes) else f"{json.dumps(e)}\n".encode() for e in lines))
    return {" ".join(sorted(texts)): digest for digest, texts in parts_of(Path("saved"), "").items()}


@pytest.mark.parametrize(
    "change",
    [{"data": b"1235"}, {"offset": 4}, {"groups": 2}, {"size": 4}, {"constant": 2}, {"is_late": True}],
    ids=str,
)
def test_a_digest_has_all_of_its_own_part_and_nothing_of_another(change):
    before, after = digests(), digests(first_id=100, **change)
    assert before["first"] != after["first"] and before["second"] == after["second"]


def test_a_copy_joins_two_parts():
    assert list(digests(is_copied=True)) == ["first second"]
