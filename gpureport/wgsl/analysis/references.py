"""Follows a reference or a pointer, such as `&(*p).rows[i].x`, back to the name that it starts from."""

from collections.abc import Iterator

from msgspec import Struct

from gpureport.wgsl.semantics import tree
from gpureport.wgsl.semantics.builtins import BUFFER_VIEWS
from gpureport.wgsl.types import MemoryView, StructType

Holder = tree.Variable | tree.Named  # a variable, or a pointer or a texture with a name


class Route(Struct, frozen=True):
    """The way from a root to a part of it. A named pointer is a root: `accesses` follows those further."""

    root: tree.Term
    steps: tuple[tree.Term, ...]  # the indexes, members, swizzles, tiles and buffer views, from the root outwards

    @property
    def holder(self) -> Holder | None:
        return self.root.target if isinstance(self.root, tree.Use) else None

    @property
    def indexes(self) -> list[tree.Term]:
        """All that chooses the part: each index, a tile's offset and stride, and a buffer view's offset and size."""
        return [operand for step in self.steps for operand in step.operands[1:]]

    @property
    def members(self) -> tuple[str, ...]:
        """Of the structs in memory that it leads through."""
        names = []
        for step in self.steps:
            view = step.operands[0].type
            if isinstance(step, tree.Field) and isinstance(view, MemoryView) and isinstance(view.store, StructType):
                names.append(view.store.members[step.position].name)
        return tuple(names)


def route_to(term: tree.Term) -> Route:
    """It serves for a part of a value too. Any other term is its own root."""
    steps = []
    while isinstance(term, tree.Alias | tree.Index | tree.Field | tree.Swizzle | tree.Tile) or (
        isinstance(term, tree.Operation) and term.name in BUFFER_VIEWS
    ):
        if not isinstance(term, tree.Alias):
            steps.append(term)
        term = term.operands[0]
    return Route(term, tuple(reversed(steps)))


def arguments_to_parts(function: tree.Function) -> Iterator[tree.Term]:
    """The pointers that it passes to other functions, and that lead to a member or an element of a variable."""
    named: set[Holder] = set()  # each `let` that holds such a pointer

    def points_to_part(term: tree.Term) -> bool:
        if not isinstance(term.type, MemoryView):
            return False
        route = route_to(term)
        return isinstance(route.steps[-1], tree.Index | tree.Field) if route.steps else route.holder in named

    for statement in tree.statements_in(function.body):
        for term in tree.terms_within(*tree.terms_of(statement)):
            if isinstance(term, tree.Call):
                yield from filter(points_to_part, term.operands)
        if isinstance(statement, tree.Declare) and statement.value and points_to_part(statement.value):
            named.add(statement.target)
