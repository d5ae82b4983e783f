"""One atomic operation in place of an `atomicStore` that loses another invocation's update."""

from collections.abc import Callable, Iterator
from functools import partial

from gpureport.case.fixes.written import NoFixError, Written, value_of
from gpureport.case.race_layout import Layout, steps_to
from gpureport.plan.fixes import Proposal
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax.nodes import DeclarationSyntax

_BY_OPERATION = {"+": "Add", "-": "Sub", "&": "And", "|": "Or", "^": "Xor", "max": "Max", "min": "Min"}
_GUESSES = ("Add", "Max", "Min")
_IF_FAILS = (
    "One atomic operation alone does not mend it: a copy with one still fails in {case}. Check the value and the index"
    " too, and what else uses that element."
)


def fixes(layout: Layout, has_reference: bool) -> Iterator[Callable[[], Proposal]]:
    race, kernel = layout.race, layout.kernel
    if not race.is_atomic:
        return
    if pair := layout.lost_update:
        yield from (partial(make, kernel, *pair) for make in (_at_load, _at_store, _for_comparison))
    elif has_reference and race.is_with_itself and race.first.action == "write":  # only that can tell which is meant
        yield from (partial(_renamed, kernel, race.terms[0], f"atomic{each}") for each in _GUESSES)


def _update(kernel: Kernel, load: tree.Term, store: tree.Term) -> tuple[str, str]:
    """The function, and its call."""
    value, written = value_of(store.operands[-1], kernel), Written(kernel)
    if isinstance(value, tree.Operation) and value.name in _BY_OPERATION and len(value.operands) == 2:
        for old, other in (value.operands, value.operands[::-1])[: 1 if value.name == "-" else 2]:
            if value_of(old, kernel) is load and other not in kernel.influence.of([load], ends=kernel.variables):
                name = f"atomic{_BY_OPERATION[value.name]}"
                return name, f"{name}({written.text(store.operands[0])}, {written.text(other)})"
    raise NoFixError


def _at_load(kernel: Kernel, load: tree.Term, store: tree.Term) -> Proposal:
    """Where a name holds the old value, which the operation gives too."""
    ways = ((steps_to(each, load), steps_to(each, store)) for each in kernel.functions)
    ours, theirs = next(((first[-1], second[-1]) for first, second in ways if first and second), (None, None))
    if not (ours and theirs and ours.block is theirs.block and isinstance(ours.statement, DeclarationSyntax)):
        raise NoFixError
    (name, call), written = _update(kernel, load, store), Written(kernel)
    changes = written.replace(load, call), written.replace(written.whole(store), "")
    return Proposal(changes, _words(name), _IF_FAILS)


def _at_store(kernel: Kernel, load: tree.Term, store: tree.Term) -> Proposal:
    name, call = _update(kernel, load, store)
    return Proposal((Written(kernel).replace(store, call),), _words(name), _IF_FAILS)


def _for_comparison(kernel: Kernel, load: tree.Term, store: tree.Term) -> Proposal:
    """As in `if (v > atomicLoad(p)) { atomicStore(p, v); }`."""
    text_of = kernel.module.source.text_of
    for branch in (each for each in kernel.statements if isinstance(each, tree.If)):
        test, block = branch.branches[0]
        if isinstance(test, tree.Operation) and test.name in ("<", "<=", ">", ">=") and store in tree.terms_in(block):
            lesser, greater = test.operands if "<" in test.name else test.operands[::-1]
            for old, new, name in ((lesser, greater, "atomicMax"), (greater, lesser, "atomicMin")):
                if value_of(old, kernel) is load and text_of(new) == text_of(store.operands[-1]):
                    return Proposal(_renamed(kernel, store, name).changes, _words(name), _IF_FAILS)
    raise NoFixError


def _renamed(kernel: Kernel, store: tree.Term, name: str) -> Proposal:
    if not kernel.module.source.text_of(store).startswith("atomicStore"):
        raise NoFixError
    change = Written(kernel).replace(Span(store.start, store.start + len("atomicStore")), name)
    return Proposal((change,), f"Combine the values with {name}, since atomicStore keeps only the last.")


def _words(name: str) -> str:
    return f"Make the load and the store one {name}. A barrier would leave the update lost."
