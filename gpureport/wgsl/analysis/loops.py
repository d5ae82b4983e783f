"""How loops end, and the blocks around them. That tells a loop that is only long from one that may wait for ever."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache

from msgspec import Struct

from gpureport.wgsl.analysis.influence import reachable
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.syntax.nodes import room_for_deep_trees
from gpureport.wgsl.types import HandleType, MemoryView

_ORDERINGS = ("<", "<=", ">", ">=")
# Besides variables and named values, what a loop's end can depend on.
_EXIT, _MEMORY = "exit", "memory"
_Node = tree.Variable | tree.Named | tree.Statement | str

_NEXT = "next"


class ExitCauses(Struct, frozen=True):
    """All that can decide when a loop ends."""

    variables: tuple[tree.Variable, ...]  # the function's own, that live in registers
    has_memory: bool  # with it, every private variable, since a function may read or write any
    has_atomics: bool


def exit_causes(loop: tree.Loop, in_register: Callable[[tree.Variable], bool]) -> ExitCauses:
    """It follows assignments whatever their order, so it may name too much, and never too little."""
    depends: dict[_Node, set[_Node]] = defaultdict(set)
    has_atomics = False

    def nodes(*terms: tree.Term) -> Iterator[_Node]:
        nonlocal has_atomics
        for term in tree.terms_within(*(term for term in terms if not _is_settled(term))):
            if isinstance(term, tree.Call) or (isinstance(term, tree.Operation) and term.name.startswith("atomic")):
                has_atomics = True
                yield _MEMORY
            elif isinstance(term, tree.Use):
                is_local = isinstance(term.target, tree.Variable) and in_register(term.target)
                yield term.target
                is_writable = term.type.writable if isinstance(term.type, MemoryView) else _is_written_texture(term)
                if not is_local and is_writable:
                    yield _MEMORY

    def visit(block: tree.Block, around: tree.Statement) -> None:
        for statement in block:
            depends[statement] = {around, *nodes(*tree.terms_of(statement))}
            for node in _decided_by(statement, in_register):
                depends[node].add(statement)
            for inner in tree.blocks_of(statement):
                visit(inner, statement)

    visit((loop,), loop)
    named = {*depends, *(node for causes in depends.values() for node in causes)}
    privates = {node for node in named if isinstance(node, tree.Variable) and node.space == "private"}
    depends[_MEMORY] |= privates
    for variable in privates:
        depends[variable].add(_MEMORY)
    found = reachable(depends[_EXIT], depends)
    variables = tuple(node for node in found - privates if isinstance(node, tree.Variable) and in_register(node))
    return ExitCauses(variables, _MEMORY in found, _MEMORY in found and has_atomics)


def _is_written_texture(term: tree.Term) -> bool:
    return isinstance(term.type, HandleType) and term.type.access == "read_write"


def _is_settled(term: tree.Term) -> bool:
    """Whether it compares an unsigned number with zero in a way that has only one answer, as `i >= 0u` does."""
    if not (isinstance(term, tree.Operation) and term.name in _ORDERINGS):
        return False
    number, limit = term.operands if term.name in (">=", "<") else term.operands[::-1]
    is_plain = not any(isinstance(each, tree.Call) for each in tree.terms_within(number))
    return is_plain and isinstance(limit, tree.Constant) and limit.value.dtype.kind == "u" and not limit.value.any()


def _decided_by(statement: tree.Statement, in_register: Callable[[tree.Variable], bool]) -> Iterator[_Node]:
    if isinstance(statement, tree.Jump | tree.Loop):
        yield _EXIT
    target: object = statement.target if isinstance(statement, tree.Declare | tree.Assign) else None
    target = target.target if isinstance(target, tree.Use) else target
    is_apart = isinstance(target, tree.Named) or (isinstance(target, tree.Variable) and in_register(target))
    if isinstance(target, tree.Named | tree.Variable) and is_apart:
        yield target
    terms = list(tree.terms_within(*tree.terms_of(statement)))
    has_effects = any(isinstance(term, tree.Call) or getattr(term, "name", "").startswith("atomic") for term in terms)
    if has_effects or isinstance(statement, tree.Evaluate) or (target and not is_apart):
        yield _MEMORY


def exit_conditions(loop: tree.Loop) -> list[tree.Term]:
    branchings = (each for each in tree.statements_in((*loop.body, *loop.continuing)) if isinstance(each, tree.If))
    exits = (each for each in branchings if any(map(is_exit, tree.statements_in((each,)))))
    return [*tree.terms_of(loop), *(condition for each in exits for condition in tree.terms_of(each))]


def leads_to(loop: tree.Loop, term: tree.Term) -> bool:
    """Whether the term lies within it, or within a function that it calls."""
    terms, functions = set(tree.terms_in((loop,))), set[tree.Function]()
    while new := {each.function for each in terms if isinstance(each, tree.Call)} - functions:
        functions |= new
        terms.update(each for function in new for each in tree.terms_in(function.body))
    return term in terms


def is_counted(loop: tree.Loop) -> bool:
    """Whether it ends when a number that it only steps on meets a limit, so that it is at worst long."""
    statements = tree.statements_in((*loop.body, *loop.continuing))
    assignments = [each for each in statements if isinstance(each, tree.Assign)]
    for test in tree.terms_within(*exit_conditions(loop)):
        if isinstance(test, tree.Operation) and test.name in (*_ORDERINGS, "==", "!="):
            for counter in _names_in(test):
                steps = [each for each in assignments if counter in _names_in(each.target)]
                if steps and all(_is_step(each, counter, must_be_one=test.name not in _ORDERINGS) for each in steps):
                    return True
    return False


def _names_in(term: tree.Term) -> set[tree.Variable | tree.Named]:
    return {each.target for each in tree.terms_within(term) if isinstance(each, tree.Use)}


def _is_step(assignment: tree.Assign, counter: tree.Variable | tree.Named, must_be_one: bool) -> bool:
    """Any other step than one may pass over the value that `==` waits for."""
    if must_be_one:
        is_one = isinstance(assignment.value, tree.Constant) and bool((assignment.value.value == 1).all())
        return assignment.operation in ("+", "-") and is_one
    return bool(assignment.operation) or counter in _names_in(assignment.value)


def is_exit(statement: tree.Statement) -> bool:
    return isinstance(statement, tree.Jump) and statement.keyword != "continue"


@lru_cache(256)
def may_wait(kernel: Kernel) -> bool:
    """Whether it has a loop, and looks at what an atomic in a buffer holds."""
    shared = {access.reference for access in kernel.accesses(*kernel.buffers) if access.is_atomic}
    calls = (term for term in kernel.terms if isinstance(term, tree.Operation) and term.name.startswith("atomic"))
    used = (call for call in calls if call not in kernel.discarded)
    looks = any(call.start <= each.start < call.end for call in used for each in shared)
    return looks and bool(kernel.loops)


def can_reach_end(block: tree.Block) -> bool:
    """As the spec's "Statement Behavior Analysis" has it."""
    with room_for_deep_trees():
        return _NEXT in _ends_of_block(block)


def _ends_of_block(block: tree.Block) -> set[str]:
    ways = {_NEXT}
    for statement in block:
        if _NEXT in ways:
            ways = ways - {_NEXT} | _ends_of_statement(statement)
    return ways


def _ends_of_statement(statement: tree.Statement) -> set[str]:
    inner = {way for block in tree.blocks_of(statement) for way in _ends_of_block(block)}
    match statement:
        case tree.Jump() if statement.keyword != "discard":
            return {statement.keyword}
        case tree.If():
            return inner
        case tree.Switch():
            return {_NEXT if way == "break" else way for way in inner}
        case tree.Loop():
            return (inner & {"return"}) | ({_NEXT} if "break" in inner or statement.condition else set())
    return {_NEXT}
