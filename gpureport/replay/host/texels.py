"""Workgroups that are rounded down, and so leave the last columns or rows of a storage texture unwritten."""

from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np

from gpureport.engines.interface import Groups, TextureView
from gpureport.replay.host.evidence import Fault, TooFewGroups
from gpureport.replay.host.rule import Rule, Run, Shared, trim
from gpureport.replay.host.trials import Trial


class Texels(Rule):
    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        # The one sort of dispatch that writes each level of a texture. None if there are several.
        self._writers: dict[Hashable, Hashable] = {}

    def dispatched(self, run: Run) -> None:
        kernel, groups, dispatch = run.facts.kernel, run.step.record.groups, run.bound.dispatch
        for name, view in dispatch.textures.items():
            if dispatch.buffers[name] not in run.bound.writes:
                continue
            key = dispatch.buffers[name], view.levels.start, view.layers.start
            if key in self._writers:
                if self._writers[key] != (kernel, groups):
                    self._writers[key] = None
                continue
            self._writers[key] = kernel, groups
            trim(self._writers)
            for axis, (side, size) in enumerate(zip(view.extent, kernel.workgroup_size, strict=True)):
                if (
                    groups
                    and side % size
                    and groups[axis] == side // size
                    and dispatch.buffers[name] not in run.bound.reads
                ):
                    self.trials.ask(self, kernel, 4, run.step, partial(self._try, key, name, view, axis))

    def _try(self, key: tuple[str, int, int], name: str, view: TextureView, axis: int, trial: Trial) -> None:
        groups, size = trial.step.record.groups, trial.facts.kernel.workgroup_size[axis]
        assert groups
        x, y, z = (count + (each == axis) for each, count in enumerate(groups))
        plain, more = (_written(trial, key[0], view, each) for each in (groups, (x, y, z)))
        if plain is not None and more is not None and more > plain:
            self.found[key] = TooFewGroups(
                site=trial.step.record.site,
                step=trial.step,
                variable=name,
                axis=axis,
                given=groups[axis],
                needed=groups[axis] + 1,
                size=size,
                is_rounded_down=True,
            )

    def finish(self, is_whole: bool) -> Iterable[Fault]:
        alone = (fault for key, fault in self.found.items() if is_whole and self._writers.get(key))
        return {(each.site, each.variable): each for each in alone}.values()


def _written(trial: Trial, texture: str, view: TextureView, groups: Groups) -> int | None:
    """How many texels end the same, whether they start as zeros or as ones."""
    dtype, levels = view.texture.format.dtype, []
    for fill in (0, 1):
        start = np.full_like(trial.contents[texture].view(dtype), fill).view(np.uint8)
        if not (result := trial.run({texture: start}, groups)):
            return None
        levels.append(view.texture.level_of(result.buffers[texture], view.levels.start))
    return int((levels[0] == levels[1]).all(axis=-1).sum())
