"""Guard zones inside each binding, for accesses past the data: on the adapter itself, and at any size."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from gpureport.case.context import Context
from gpureport.case.remarks import Remark, Topic
from gpureport.case.runs import GuardZones, Run, is_main
from gpureport.case.trial.model import Trial
from gpureport.engines.interface import Buffers, Command, Copy, Dispatch, Window
from gpureport.numerics.dtypes import Array, DType, stored_as
from gpureport.plan.buffers import Region, filler, regions_of
from gpureport.plan.files import is_raw
from gpureport.records import replace
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import round_up, runtime_array

_LEAST_BYTES, _MOST_BYTES = 4 << 10, 1 << 20


class Guard:
    name = GuardZones.probe

    def __init__(self, context: Context) -> None:
        self._context = context

    def wants(self, trial: Trial) -> bool:
        return trial.is_first if self._context.request.is_brief else is_main(trial)

    def runs(self, trial: Trial) -> Iterator[Run]:
        buffers, windows = self._guardable(trial), dict(self._detachable(trial))
        return map(partial(self._guarded_run, trial, buffers, windows), (1, -1) if buffers or windows else ())

    def _guarded_run(
        self, trial: Trial, buffers: Sequence[str], windows: Mapping[str, tuple[Variable, Window]], sign: int
    ) -> Run:
        contents = {buffer: self._with_guard(trial, buffer, sign) for buffer in buffers}
        contents |= {name: self._stand_in(*each, salt, sign) for salt, (name, each) in enumerate(windows.items())}
        detached = {name: window for name, (_, window) in windows.items()}
        run = _run(trial, GuardZones(), contents, detached)
        return replace(run, narrower=partial(_one_zone_each, run))

    def _leave_out(self, topic: Topic, name: str) -> None:
        self._context.note(Remark(topic, (name,), probe=self.name))

    def _guardable(self, trial: Trial) -> list[str]:
        """The buffers that some variable gets to their end."""
        storage: dict[str, None] = {}
        measured = set()
        for dispatch in trial.arrangement.dispatches:
            for variable in (each for each in dispatch.kernel.buffers if dispatch.window(each).size is None):
                buffer = dispatch.buffers[variable.name]
                if variable.space == "storage" and buffer in trial.arrangement.sizes:
                    storage[buffer] = None
                if _is_measured(dispatch.kernel, variable) or variable.space == "uniform":
                    measured.add(buffer)
        for buffer in sorted(measured & storage.keys()):
            self._leave_out(Topic.NO_GUARD_AFTER_MEASURED, buffer)
        return [buffer for buffer in storage if buffer not in measured]

    def _detachable(self, trial: Trial) -> Iterator[tuple[str, tuple[Variable, Window]]]:
        """Other data may follow a window that has a size, so its zone is in a buffer that stands in for it."""
        for index, dispatch in enumerate(trial.arrangement.dispatches):
            for variable in dispatch.kernel.buffers:
                if (window := dispatch.window(variable)).size is None or not runtime_array(variable.type):
                    continue
                if _is_measured(dispatch.kernel, variable):
                    self._leave_out(Topic.NO_GUARD_AFTER_MEASURED, variable.name)
                elif variable.writable and dispatch.aliases_of(variable):
                    self._leave_out(Topic.NO_GUARD_AFTER_ALIASED, variable.name)
                else:
                    yield _stand_in_name(variable, index), (variable, window)

    def _filled(self, used: int, fields: Sequence[tuple[Region, DType]], salt: int, sign: int) -> Array:
        """Bytes with a zone past its `used` bytes, and everyday values of each field's type throughout."""
        stride = max((region.strides[0] for region, _ in fields if region.grows), default=4)
        room = max(0, self._context.engine.adapter.max_storage_buffer_binding_size - used)
        size = used + min(round_up(min(max(used, _LEAST_BYTES), _MOST_BYTES), 8 * stride), room // 8 * 8)

        def values(dtype: DType, size_bytes: int) -> Array:
            return filler(dtype, size_bytes // stored_as(dtype).itemsize + 1, salt, sign).view(np.uint8)[:size_bytes]

        content = values(fields[-1][1], size)
        for region, dtype in fields if len({dtype for _, dtype in fields}) > 1 else ():
            if region.grows:
                field = region.of(content, (size - region.offset) // stride)
                field[...] = values(dtype, field.nbytes).view(field.dtype).reshape(field.shape)
        return content

    def _stand_in(self, variable: Variable, window: Window, salt: int, sign: int) -> Array:
        return self._filled(window.size or 0, [(each, each.dtype) for each in regions_of(variable.type)], salt, sign)

    def _with_guard(self, trial: Trial, buffer: str, sign: int) -> Array:
        content, salt = trial.contents[buffer], list(trial.contents).index(buffer)
        tensors = [tensor for tensor in trial.arrangement.tensors if tensor.buffer == buffer]
        used, region = len(content), tensors[0].region
        guarded = self._filled(used, [(tensor.region, tensor.dtype) for tensor in tensors], salt, sign)
        own = trial.inputs.get(tensors[0].name) if len(tensors) == 1 else None
        if own and not is_raw(own.spec) and region.grows and region.is_dense:
            # The zone starts at the spare lanes of an input's last vector or word.
            used = region.offset + tensors[0].view.span * tensors[0].itemsize
        guarded[:used] = content[:used]
        return guarded


def _run(trial: Trial, change: GuardZones, contents: Buffers, detached: Mapping[str, Window]) -> Run:
    commands = list(_with_stand_ins(trial.arrangement.commands, detached))
    return Run(trial, change, contents, commands, detached=detached)


def _one_zone_each(run: Run) -> Iterator[Run]:
    for name, content in run.contents.items():
        detached = {name: run.detached[name]} if name in run.detached else {}
        yield _run(run.trial, GuardZones(name.partition("@")[0]), {name: content}, detached)


def _is_measured(kernel: Kernel, variable: Variable) -> bool:
    return any(access.action == "measure" for access in kernel.accesses(variable))


def _stand_in_name(variable: Variable, index: int) -> str:
    return f"{variable.name}@window{index}"


def _with_stand_ins(commands: Sequence[Command], detached: Mapping[str, Window]) -> Iterator[Command]:
    """Each detached window is copied to its stand-in before the dispatch, and back after it."""
    indexes = itertools.count()
    for command in commands:
        if not isinstance(command, Dispatch):
            yield command
            continue
        index = next(indexes)
        moved = {v: name for v in command.kernel.buffers if (name := _stand_in_name(v, index)) in detached}
        copies = {v: Copy(detached[name], Window(name, 0, detached[name].size)) for v, name in moved.items()}
        buffers = {variable.name: name for variable, name in moved.items()}
        windows = {name: window for name, window in command.windows.items() if name not in buffers}
        yield from copies.values()
        yield replace(command, buffers={**command.buffers, **buffers}, windows=windows)
        yield from (Copy(copy.target, copy.source) for variable, copy in copies.items() if variable.writable)
