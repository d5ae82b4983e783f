"""How loops end, and the blocks around them. That tells a loop that is only long from one that may wait for ever."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from gpureport.wgsl.analysis.influence import reachable
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import (
    Assign,
    Block,
    Call,
    Constant,
    Declare,
    Evaluate,
    If,
    Jump,
    Loop,
    Named,
    Operation,
    Statement,
    Switch,
    Term,
    Use,
    Variable,
    blocks_of,
    statements_in,
    terms_of,
    terms_within,
)
from gpureport.wgsl.syntax.nodes import room_for_deep_trees
from gpureport.wgsl.types import HandleType, MemoryView

_ORDERINGS = ("<", "<=", ">", ">=")
# Besides variables and named values, what a loop's end can depend on.
_EXIT, _MEMORY = "exit", "memory"
_Node = Variable | Named | Statement | str

_NEXT = "next"


class ExitCauses(Struct, frozen=True):
    """All that can decide when a loop ends."""

    variables: tuple[Variable, ...]  # the function's own, that live in registers
    has_memory: bool  # with it, every private variable, since a function may read or write any
    has_atomics: bool


def exit_causes(loop: Loop, in_register: Callable[[Variable], bool]) -> ExitCauses:
    """It follows assignments whatever their order, so it may name too much, and never too little."""
    depends: dict[_Node, set[_Node]] = defaultdict(set)
    has_atomics = False

    def nodes(*terms: Term) -> Iterator[_Node]:
        nonlocal has_atomics
        for term in terms_within(*(term for term in terms if not _is_settled(term))):
            if isinstance(term, Call) or (isinstance(term, Operation) and term.name.startswith("atomic")):
                has_atomics = True
                yield _MEMORY
            elif isinstance(term, Use):
                is_local = isinstance(term.target, Variable) and in_register(term.target)
                yield term.target
                is_writable = term.type.writable if isinstance(term.type, MemoryView) else _is_written_texture(term)
                if not is_local and is_writable:
                    yield _MEMORY

    def visit(block: Block, around: Statement) -> None:
        for statement in block:
            depends[statement] = {around, *nodes(*terms_of(statement))}
            for node in _decided_by(statement, in_register):
                depends[node].add(statement)
            for inner in blocks_of(statement):
                visit(inner, statement)

    visit((loop,), loop)
    named = {*depends, *(node for causes in depends.values() for node in causes)}
    privates = {node for node in named if isinstance(node, Variable) and node.space == "private"}
    depends[_MEMORY] |= privates
    for variable in privates:
        depends[variable].add(_MEMORY)
    found = reachable(depends[_EXIT], depends)
    variables = tuple(node for node in found - privates if isinstance(node, Variable) and in_register(node))
    return ExitCauses(variables, _MEMORY in found, _MEMORY in found and has_atomics)


def _is_written_texture(term: Term) -> bool:
    return isinstance(term.type, HandleType) and term.type.access == "read_write"


def _is_settled(term: Term) -> bool:
    """Whether it compares an unsigned number with zero in a way that has only one answer, as `i >= 0u` does."""
    if not (isinstance(term, Operation) and term.name in _ORDERINGS):
        return False
    number, limit = term.operands if term.name in (">=", "<") else term.operands[::-1]
    is_plain = not any(isinstance(each, Call) for each in terms_within(number))
    return is_plain and isinstance(limit, Constant) and limit.value.dtype.kind == "u" and not limit.value.any()


def _decided_by(statement: Statement, in_register: Callable[[Variable], bool]) -> Iterator[_Node]:
    if isinstance(statement, Jump | Loop):
        yield _EXIT
    target: object = statement.target if isinstance(statement, Declare | Assign) else None
    target = target.target if isinstance(target, Use) else target
    is_apart = isinstance(target, Named) or (isinstance(target, Variable) and in_register(target))
    if isinstance(target, Named | Variable) and is_apart:
        yield target
    terms = list(terms_within(*terms_of(statement)))
    has_effects = any(isinstance(term, Call) or getattr(term, "name", "").startswith("atomic") for term in terms)
    if has_effects or isinstance(statement, Evaluate) or (target and not is_apart):
        yield _MEMORY


def is_counted(loop: Loop) -> bool:
    """Whether it ends when a number that it only steps on meets a limit, so that it is at worst long."""
    statements = list(statements_in((*loop.body, *loop.continuing)))
    assignments = [each for each in statements if isinstance(each, Assign)]
    exits = (each for each in statements if isinstance(each, If) and any(map(is_exit, statements_in((each,)))))
    for test in terms_within(*terms_of(loop), *(condition for each in exits for condition in terms_of(each))):
        if isinstance(test, Operation) and test.name in (*_ORDERINGS, "==", "!="):
            for counter in _names_in(test):
                steps = [each for each in assignments if counter in _names_in(each.target)]
                if steps and all(_is_step(each, counter, must_be_one=test.name not in _ORDERINGS) for each in steps):
                    return True
    return False


def _names_in(term: Term) -> set[Variable | Named]:
    return {each.target for each in terms_within(term) if isinstance(each, Use)}


def _is_step(assignment: Assign, counter: Variable | Named, must_be_one: bool) -> bool:
    """Any other step than one may pass over the value that `==` waits for."""
    if must_be_one:
        is_one = isinstance(assignment.value, Constant) and bool((assignment.value.value == 1).all())
        return assignment.operation in ("+", "-") and is_one
    return bool(assignment.operation) or counter in _names_in(assignment.value)


def is_exit(statement: Statement) -> bool:
    return isinstance(statement, Jump) and statement.keyword != "continue"


@lru_cache(256)
def may_wait(kernel: Kernel) -> bool:
    """Whether it has a loop, and looks at what an atomic in a buffer holds."""
    shared = {access.reference for access in kernel.accesses(*kernel.buffers) if access.is_atomic}
    calls = (term for term in kernel.terms if isinstance(term, Operation) and term.name.startswith("atomic"))
    used = (call for call in calls if call not in kernel.discarded)
    looks = any(call.start <= each.start < call.end for call in used for each in shared)
    return looks and bool(kernel.loops)


def can_reach_end(block: Block) -> bool:
    """As the spec's "Statement Behavior Analysis" has it."""
    with room_for_deep_trees():
        return _NEXT in _ends_of_block(block)


def _ends_of_block(block: Block) -> set[str]:
    ways = {_NEXT}
    for statement in block:
        if _NEXT in ways:
            ways = ways - {_NEXT} | _ends_of_statement(statement)
    return ways


def _ends_of_statement(statement: Statement) -> set[str]:
    inner = {way for block in blocks_of(statement) for way in _ends_of_block(block)}
    match statement:
        case Jump() if statement.keyword != "discard":
            return {statement.keyword}
        case If():
            return inner
        case Switch():
            return {_NEXT if way == "break" else way for way in inner}
        case Loop():
            return (inner & {"return"}) | ({_NEXT} if "break" in inner or statement.condition else set())
    return {_NEXT}
