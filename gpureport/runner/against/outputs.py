"""Sets a check beside its peer so that every buffer counts which either of them writes."""

from gpureport.config.model import Check, Hook, Shape, TensorSpec, Word, buffer_of
from gpureport.plan.cases import Planned
from gpureport.records import replace
from gpureport.runner.against.matching import written_by
from gpureport.runner.against.pairing import blueprint_at

OF_BASE = "_of_base"  # ends the name of a peer's buffer that we do not have


def beside(check: Check, peer: Check, shape: Shape) -> tuple[Check, str]:
    """As `same_as` would have it, and what is still left out. An input that one side leaves alone has to stay."""
    (ours, our_inputs), (theirs, their_inputs) = _buffers(check, shape), _buffers(peer, shape)
    shared = sorted((ours | theirs) & our_inputs & their_inputs)
    lost, gained = sorted(theirs - ours - {*shared}), sorted(ours - theirs - {*shared} - _stated(check))
    gap = ""
    if (lost or gained) and _lists_outputs(check) and _lists_outputs(peer):
        who, name = ("the base's kernel", lost[0]) if lost else ("this kernel", gained[0])
        gap = f"only {who} has the output '{name.removesuffix(OF_BASE)}'"
    peer = replace(_with_outputs(peer, shared), is_base=True)
    plain = replace(_with_outputs(check, shared), probes=(), known=(), advisory="")
    return replace(plain, same_as=Word(peer.name, check.location), peer=peer), gap


def _stated(check: Check) -> set[str]:
    return set() if isinstance(check.expect, Hook) else set(map(buffer_of, [*check.expect, *check.golden]))


def _listed(check: Check) -> set[str]:
    return {*map(buffer_of, check.outputs), *_stated(check)}


def _lists_outputs(check: Check) -> bool:
    """Otherwise a hook or another check tells which they are."""
    return bool(_listed(check)) and not isinstance(check.expect, Hook)


def _buffers(check: Check, shape: Shape) -> tuple[set[str], set[str]]:
    """Its results, and the inputs that it binds. Scratch is neither."""
    written, inputs, scratch = set[str](), set(map(buffer_of, check.inputs)), set(map(buffer_of, check.scratch))
    if blueprint := blueprint_at(Planned(check, shape, 0)):
        written = {pass_.buffer(each) for pass_ in blueprint.passes for each in written_by(pass_.kernel)}
        inputs &= blueprint.types.keys()
        scratch |= {buffer_of(name) for step in blueprint.passes for name in step.spec.scratch}
    return _listed(check) | (written & inputs) - scratch, inputs - scratch


def _with_outputs(check: Check, names: list[str]) -> Check:
    if not _lists_outputs(check):
        return check
    more = {name: TensorSpec(name, check.location) for name in names if name not in _listed(check)}
    return replace(check, outputs=check.outputs | more)
