"""What a kernel does with each buffer and texture. `read_write` alone does not make one an output."""

from bisect import bisect_left
from itertools import islice, pairwise

from msgspec import Struct

from gpureport.wgsl.analysis.accesses import Action
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Invalid, Term, Variable
from gpureport.wgsl.syntax.parser import COMPOUND_ASSIGNMENTS
from gpureport.wgsl.syntax.tokens import Token, tokenize
from gpureport.wgsl.types import ArrayType, runtime_array

_UPDATES = (*COMPOUND_ASSIGNMENTS, "++", "--")


class Role(Struct, frozen=True):
    variable: Variable
    is_read: bool
    is_written: bool

    @property
    def is_param(self) -> bool:
        variable = self.variable
        is_data = bool(runtime_array(variable.type)) or isinstance(variable.type, ArrayType)
        return not self.is_written and not (variable.space in ("storage", "handle") and is_data)


def roles_of(kernel: Kernel) -> list[Role]:
    untyped = {operand for term in kernel.terms if isinstance(term, Invalid) for operand in term.operands}
    tokens = tokenize(kernel.module.source) if untyped else []
    roles = []
    for variable in kernel.resources:
        actions = {
            _likely_action(tokens, access.reference) if access.reference in untyped else access.action
            for access in kernel.accesses(variable)
        }
        is_written = variable.writable and bool(actions & {"write", "update"})
        roles.append(Role(variable, not is_written or bool(actions & {"read", "update"}), is_written))
    return roles


def _likely_action(tokens: list[Token], reference: Term) -> Action:
    """Where a template leaves an expression with no type, only the text around it tells what it does."""
    first, after = (bisect_left(tokens, at, key=lambda token: token.start) for at in (reference.start, reference.end))
    before = [token.text for token in tokens[max(first - 3, 0) : first + 1]]
    if "&" in before[-2:]:
        return "measure" if "arrayLength" in before else "read" if "atomicLoad" in before else "update"
    depth = 0
    for previous, token in pairwise(islice(tokens, after - 1, None)):
        depth += (token.text == "[") - (previous.text == "]" and depth > 0)
        if not (depth or token.text in (".", ")") or previous.text == "."):
            return "write" if token.text == "=" else "update" if token.text in _UPDATES else "read"
    return "read"
