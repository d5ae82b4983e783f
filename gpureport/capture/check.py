"""One recorded dispatch as the keys of a check."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from gpureport.capture.calls import called_from
from gpureport.capture.recording import Binding
from gpureport.capture.textures import sampler_entry, texture_entries, texture_of
from gpureport.capture.values import array_of, param_text
from gpureport.capture.work import Work
from gpureport.config.model import SUBGROUP_SIZES
from gpureport.engines.interface import Texture
from gpureport.init.lines import Entry, quoted
from gpureport.numerics.dtypes import Array
from gpureport.plan.browsers import NATIVE_ONLY, TextureUse, features_for
from gpureport.plan.limits import WEBGPU_LIMITS, WEBGPU_OFFSET_ALIGNMENT, kernel_needs, texture_needs
from gpureport.wgsl.semantics.tree import Variable

Save = Callable[[str, Array], str]  # stores a buffer's array, and returns the file's name


def check_keys(work: Work, shader: str, save: Save, folder: Path) -> Iterator[Entry]:
    calls = called_from(work.dispatch.calls, folder)
    yield Entry("wgsl", quoted(shader))
    yield Entry("entry", quoted(work.kernel.entry.name))
    yield Entry("called_from", _listed(calls) if calls else "")
    yield Entry("overrides", [Entry(name, repr(value)) for name, value in work.kernel.overrides.items()])
    yield from _portability(work)
    yield from _resources_and_dispatch(work, save)


def _listed(names: list[str]) -> str:
    return f"[{', '.join(map(quoted, names))}]"


def _portability(work: Work) -> Iterator[Entry]:
    """A kernel is held to WebGPU's defaults and to every subgroup size, unless its program saw to more."""
    textures = {name: texture_of(binding.view) for name, binding in work.bindings.items() if binding.view}
    needs = [(need.limit, need.amount) for need in (*kernel_needs(work.kernel), *texture_needs(textures)) if need.limit]
    needs += [("max_compute_workgroups_per_dimension", max(work.groups))]
    for variable in (each for each in work.kernel.buffers if each.name in work.bindings):
        needs += [(f"max_{variable.space}_buffer_binding_size", work.bindings[variable.name].size)]
    features = dict(_features(work, textures))
    granted = {_letters(name): value for name, value in work.dispatch.limits.items()}
    beyond = {limit: amount for limit, amount in needs if amount > WEBGPU_LIMITS[limit]}
    shared = ([work.bindings[each.name].offset for each in same] for same in work.aliases if len(same) > 1)
    if beyond and all(amount <= granted.get(_letters(limit), 0) for limit, amount in beyond.items()):
        yield Entry("limits", "adapter", f"the program's device allowed a greater {next(iter(beyond))}")
    elif any((offset - offsets[0]) % WEBGPU_OFFSET_ALIGNMENT for offsets in shared for offset in offsets):
        yield Entry("limits", "adapter", "the program's device allowed finer offsets")
    elif any(
        textures[each.texture.name].format.is_depth and work.bindings[each.sampler.name].sampler.mixes_texels
        for each in work.kernel.sampled
    ):
        yield Entry("limits", "adapter", "the program's device allowed a linear filter on depths")
    elif NATIVE_ONLY in features:
        yield Entry("limits", "adapter", f"the program's device allowed {features[NATIVE_ONLY]}")
    if asked := sorted(features.keys() - {NATIVE_ONLY}):
        yield Entry("requires", _listed(asked), "the program's device had these")
    least, most = work.dispatch.subgroup_sizes or (0, 0)
    if work.kernel.subgroup_uses and (sizes := [str(size) for size in SUBGROUP_SIZES if least <= size <= most]):
        yield Entry("subgroup_sizes", _listed(sizes), "the program asked for these, and may pick its kernels by them")


def _features(work: Work, textures: dict[str, Texture]) -> Iterator[tuple[str, str]]:
    """With what each is for. A device has only the features that its program asks for, and this one took the work."""
    kernel = work.kernel
    filtered = {each.texture for each in kernel.sampled if work.bindings[each.sampler.name].sampler.mixes_texels}
    for each in kernel.textures:
        place = kernel.module.source.place(each.start)
        yield from features_for(TextureUse(textures[each.name].format, place, each.kind, each in filtered))
    # They are a feature only in wgpu-py, which is what spells its limits so.
    if "immediates" in kernel.features and "max-buffer-size" in work.dispatch.limits:
        yield "immediates", "immediates"


def _letters(limit: str) -> str:
    return re.sub("[-_]", "", limit).lower()


def _resources_and_dispatch(work: Work, save: Save) -> Iterator[Entry]:
    roles = {role.variable.name: role for role in work.roles}
    inputs, params, outputs, binds = [], [], [], []
    for variables in work.aliases:
        first, origin = variables[0], _origin(work, variables[0])
        if len(variables) > 1:
            array, windows = _shared(work, variables)
            binds += windows
            origin = f"shared by {', '.join(each.name for each in variables)}"
        elif text := roles[first.name].is_param and param_text(first.type, work.bytes_of(first)):
            params.append(Entry(first.name, text, origin))
            continue
        else:
            array = array_of(first.type, work.bytes_of(first))
        inputs.append(Entry(first.name, f"{{file: {quoted(save(first.name, array))}}}", origin))
        outputs += [first.name] * any(roles[each.name].is_written for each in variables)
    for texture in work.kernel.textures:
        binding = work.bindings[texture.name]
        data = None if binding.is_unreadable else work.bytes_of(texture)
        inputs += texture_entries(texture.name, binding, data, save, _label(binding))
        outputs += [texture.name] * roles[texture.name].is_written
    yield Entry("inputs", inputs)
    samplers = (handle.name for handle in work.kernel.handles if handle.kind.is_sampler)
    yield Entry("samplers", [sampler_entry(name, work.bindings[name].sampler) for name in samplers])
    yield Entry("params", params)
    yield Entry("outputs", _listed(outputs) if outputs else "")
    note = "" if work.dispatch.groups else "the program's dispatch was indirect"
    counts = _listed(list(map(str, work.groups)))
    if binds:
        yield Entry("passes", f"[{{dispatch: {counts}, bind: {{{', '.join(binds)}}}}}]", note)
    else:
        yield Entry("dispatch", counts, note)


def _origin(work: Work, variable: Variable) -> str:
    if not (binding := work.bindings.get(variable.name)):
        return ""
    label = _label(binding)
    buffer = f"'{label}'" if label else "its buffer"
    return f"{binding.size:,} bytes" + (f" at offset {binding.offset:,} of {buffer}" if binding.offset or label else "")


def _label(binding: Binding) -> str:
    return "".join(letter for letter in binding.label[:80] if letter.isprintable())


def _shared(work: Work, variables: list[Variable]) -> tuple[Array, list[str]]:
    """One buffer for bindings that overlap, under the first one's name, and the window that each has on it."""
    bindings = [work.bindings[variable.name] for variable in variables]
    start = min(binding.offset for binding in bindings)
    content = np.zeros(max(binding.offset + binding.size for binding in bindings) - start, np.uint8)
    name, windows = quoted(variables[0].name), []
    for variable, binding in zip(variables, bindings, strict=True):
        content[binding.offset - start :][: binding.size] = np.frombuffer(work.bytes_of(variable), np.uint8)
        if binding.size < content.size:
            window = f"{{buffer: {name}, offset: {binding.offset - start}, size: {binding.size}}}"
            windows.append(f"{quoted(variable.name)}: {window}")
        elif variable is not variables[0]:
            windows.append(f"{quoted(variable.name)}: {name}")
    return array_of(variables[0].type, content.tobytes()) if bindings[0].size == content.size else content, windows
