"""The typed tree, which the analyses, the rewrites and the simulator all read. This is what they may rely on.

Order of evaluation. A term is evaluated where it stands, each time that its statement runs: its operands from left to
right, then itself. Only `&&` and `||` on scalars may skip an operand. An Assign evaluates its target, loads the old
value if it has an `operation`, evaluates its value, and stores. An If tries its conditions in turn. Each pass of a
Loop is its condition, its body, then `continuing`, which is also where `continue` goes.

Scope. Names are resolved: a Use holds the Variable or Named that it means, and two of those may have one name. So
blocks carry no scope. A bare block is merged into the one around it, and the set-up of a `for` comes before its Loop.
A Declare takes effect each time that it runs, and a variable with no value then starts again from zero.

Side effects. A Use of a variable is a reference, and touches no memory. The loads and conversions that WGSL implies
are nodes. Memory is read by a Load, written by an Assign or a Declare, and otherwise reached only by a Call or by an
Operation on a pointer, a Tile or a texture. Those two, like barriers and subgroup operations, may stand anywhere in any
term, conditions and indexes included. A plain load or store of an atomic is an `atomicLoad` or an `atomicStore`.

Folding. A pure operation on constants is one Constant with no operands, as is each mention of a const, or of an
override that has a value. So a tree holds for one set of overrides. A mention of a `let` is never folded, nor is an
index that is out of range, nor `false && x`. A local const and a const_assert leave no statement. Dead branches stay.

Identity. Nodes compare and hash by identity, and a term or a statement stands at one place, so it can key a table.
Nothing changes a node once its function is typed. Each Program has its own nodes, even for the same text. Types
compare by value, but for structs.

Spans. They are offsets into the module's preprocessed text. That of a term leaves out any parentheses around it, and
that of a statement its semicolon. A span is no identity: a node that WGSL implies has the span of what implies it.

Errors. An expression that cannot be typed is an Invalid of UNKNOWN_TYPE, which keeps its operands and may do anything
with them. A body that cannot be parsed is one Invalid, of all the names in it. Either way the Function lists an error,
as it does for faults that leave no node, such as a misplaced `break`. A driver may yet compile such a function, so the
analyses take it, but the simulator does not. Having no errors does not make a shader valid: uniformity, aliasing and
much else are left to the compilers.
"""

from collections.abc import Iterator

from msgspec import Struct, field

from gpureport.errors import ShaderError
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax.nodes import DeclarationSyntax, FunctionSyntax, LoopSyntax
from gpureport.wgsl.types import (
    DataType,
    HandleType,
    MemoryView,
    ScalarType,
    Space,
    SubgroupMatrixType,
    Type,
    scalar_of,
)
from gpureport.wgsl.values import Value


class Variable(Span):
    """A `var`. Its span is that of its name."""

    name: str
    space: Space
    writable: bool
    type: DataType
    group: int = 0
    binding: int = 0
    initializer: "Term | None" = None  # in the private space


class Handle(Variable, kw_only=True):
    """A texture or a sampler of the module. Its type is that of the scalars that its texels give."""

    kind: HandleType


class Named(Span):
    """A `let`, a parameter, or an override with no value. Its span is that of its name."""

    name: str
    type: Type
    syntax: DeclarationSyntax


class Term(Span):
    """An expression."""

    type: Type
    operands: tuple["Term", ...]


class Constant(Term):
    value: Value
    depends_on_overrides: bool = False


class Use(Term):
    """Of a variable, which gives a reference to it, or of a named value."""

    target: Variable | Named


class Load(Term):
    pass


class Alias(Term):
    """`&` or `*`: the same memory, as a pointer or as a reference. Where it is implied, it has its operand's span."""


class Index(Term):
    """Of a value or of a reference. `v.x` is an index too."""


class Field(Term):
    position: int


class Swizzle(Term):
    """Of a reference only as the target of an assignment."""

    components: tuple[int, ...]


class Tile(Term):
    """Where a subgroup matrix is loaded from or stored to. Its operands are an array, an offset and a stride.

    Its type is a reference to one line of it, in the memory's own scalars, and its span is that of the call. In place
    of the array, wgpu may have a pointer to an element.
    """

    matrix: SubgroupMatrixType
    is_by_column: bool
    unit: int  # the bytes that its offset and its stride count in

    @property
    def lines(self) -> int:
        return self.matrix.columns if self.is_by_column else self.matrix.rows

    @property
    def scalar(self) -> ScalarType:
        scalar = scalar_of(stored_type(self))
        assert scalar
        return scalar


class Operation(Term):
    """An operator, a built-in function, `convert` or `construct`."""

    name: str


class Call(Term):
    function: "Function"


class Invalid(Term):
    """An expression that could not be typed. Its function has the error."""


class Declare(Span):
    target: Variable | Named
    value: Term | None
    syntax: DeclarationSyntax


class Assign(Span):
    target: Term
    operation: str  # that joins the old value and `value`, or empty
    value: Term


class Evaluate(Span):
    value: Term


class If(Span):
    branches: tuple[tuple[Term, "Block"], ...]
    otherwise: "Block"


class Switch(Span):
    selector: Term
    clauses: tuple[tuple[tuple[int | None, ...], "Block"], ...]  # None stands for `default`


class Loop(Span):
    condition: Term | None
    body: "Block"
    continuing: "Block"
    syntax: LoopSyntax


class Jump(Span):
    keyword: str  # break, continue, return or discard; `break if` is an If around a break
    value: Term | None = None


Statement = Declare | Assign | Evaluate | If | Switch | Loop | Jump
Block = tuple[Statement, ...]


class Function(Struct, eq=False):
    name: str
    syntax: FunctionSyntax
    parameters: tuple[Named, ...]
    result: Type
    body: Block = ()
    errors: list[ShaderError] = field(default_factory=list)


def statements_in(block: Block) -> Iterator[Statement]:
    """With those nested in them, in the order of the text."""
    waiting = list(reversed(block))
    while waiting:
        yield (statement := waiting.pop())
        for inner in reversed(blocks_of(statement)):
            waiting += reversed(inner)


def blocks_of(statement: Statement) -> list[Block]:
    match statement:
        case If():
            return [*(block for _, block in statement.branches), statement.otherwise]
        case Switch():
            return [block for _, block in statement.clauses]
        case Loop():
            return [statement.body, statement.continuing]
    return []


def terms_of(statement: Statement) -> list[Term]:
    """Its own outermost expressions."""
    match statement:
        case If():
            return [condition for condition, _ in statement.branches]
        case Switch():
            return [statement.selector]
        case Loop():
            return [statement.condition] if statement.condition else []
        case Assign():
            return [statement.target, statement.value]
    return [statement.value] if statement.value else []


def terms_within(*terms: Term) -> Iterator[Term]:
    """Each term before its operands."""
    waiting = list(reversed(terms))
    while waiting:
        yield (term := waiting.pop())
        waiting += reversed(term.operands)


def terms_in(block: Block) -> Iterator[Term]:
    return (term for statement in statements_in(block) for term in terms_within(*terms_of(statement)))


def stored_type(term: Term) -> DataType:
    type_ = term.type.store if isinstance(term.type, MemoryView) else term.type
    assert isinstance(type_, DataType)
    return type_
