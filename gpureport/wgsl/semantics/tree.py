"""The typed tree. Loads and conversions that WGSL implies are nodes, and a constant expression is a single node."""

from collections.abc import Iterator

from msgspec import Struct, field

from gpureport.errors import ShaderError
from gpureport.wgsl.source import Span
from gpureport.wgsl.syntax.nodes import DeclarationSyntax, FunctionSyntax, LoopSyntax
from gpureport.wgsl.types import DataType, HandleType, MemoryView, Space, Type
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
    """The set-up of a `for` comes before it, as a statement of its own."""

    condition: Term | None
    body: "Block"
    continuing: "Block"
    syntax: LoopSyntax


class Jump(Span):
    keyword: str  # break, continue, return or discard; `break if` is an If around a break
    value: Term | None = None


Statement = Declare | Assign | Evaluate | If | Switch | Loop | Jump
Block = tuple[Statement, ...]  # scopes are already resolved, so a bare block is merged into the one around it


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
