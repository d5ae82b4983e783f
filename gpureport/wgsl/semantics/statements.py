"""Types the body of a function."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gpureport.errors import ShaderError
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.semantics.builtins import memory_call, overload_for
from gpureport.wgsl.semantics.conversions import TypingError, coerced, common_type, concrete, concrete_type
from gpureport.wgsl.semantics.expressions import ExpressionTyper, atomic_pointer, integer_in, loaded
from gpureport.wgsl.syntax import nodes
from gpureport.wgsl.types import BOOL, UNKNOWN_TYPE, VOID, DataType, MemoryView, Type


def initial_value(typer: ExpressionTyper, node: nodes.DeclarationSyntax) -> tuple[Type, tree.Term | None]:
    """The type of a declaration, and its initializer in that type. Only a const may stay abstract."""
    try:
        declared = typer.type(node.type) if node.type else None
    except ShaderError as error:
        typer.errors.append(error)
        declared = UNKNOWN_TYPE
    if node.initializer is None:
        if not declared:
            typer.errors.append(typer.source.error(f"'{node.name.text}' has no type", node.name.start))
        return declared or UNKNOWN_TYPE, None
    given = typer.value(node.initializer)
    type_ = declared or (given.type if node.keyword == "const" else concrete_type(given.type))
    return type_, typer.attempt(node.initializer, [given], lambda: coerced(given, type_))


def check_assertion(typer: ExpressionTyper, node: nodes.KeywordSyntax) -> None:
    claim = typer.value_as(node.value, BOOL) if node.value else None
    if isinstance(claim, tree.Constant) and not claim.value[0]:
        typer.errors.append(typer.source.error("this const_assert fails", node.start))


class BodyTyper:
    def __init__(self, typer: ExpressionTyper, result: Type) -> None:
        self._typer = typer
        self._result = result
        self._exits: tuple[str, ...] = ()  # the loops and switches around the statement in hand

    def block(self, node: nodes.BlockSyntax) -> tree.Block:
        with self._scope():
            return self._statements(node.statements)

    @contextmanager
    def _scope(self, *exits: str) -> Iterator[None]:
        outer = self._typer.locals, self._exits
        self._typer.locals, self._exits = self._typer.locals.new_child(), self._exits + exits
        yield
        self._typer.locals, self._exits = outer

    def _statements(self, written: Iterable[nodes.StatementSyntax | None]) -> tree.Block:
        return tuple([statement for node in written if node for statement in self._statement(node)])

    def _statement(self, node: nodes.StatementSyntax) -> tree.Block:
        typer = self._typer
        match node:
            case nodes.BlockSyntax():
                return self.block(node)
            case nodes.DeclarationSyntax():
                return self._declaration(node)
            case nodes.CallSyntax():
                return (tree.Evaluate(node.start, node.end, typer.value(node)),)
            case nodes.AssignSyntax():
                return (self._assignment(node),)
            case nodes.IfSyntax():
                branches = [(typer.value_as(test, BOOL), self.block(body)) for test, body in node.branches]
                otherwise = self.block(node.otherwise) if node.otherwise else ()
                return (tree.If(node.start, node.end, tuple(branches), otherwise),)
            case nodes.SwitchSyntax():
                return (self._switch(node),)
            case nodes.LoopSyntax():
                return self._loop(node)
            case nodes.KeywordSyntax():
                return self._keyword(node)
            case nodes.UnreadSyntax():
                typer.errors.append(node.error)
                uses = tuple(map(typer.term, node.names))
                return (tree.Evaluate(node.start, node.end, tree.Invalid(node.start, node.end, UNKNOWN_TYPE, uses)),)

    def _declaration(self, node: nodes.DeclarationSyntax) -> tree.Block:
        (type_, value), name = initial_value(self._typer, node), node.name
        if node.keyword == "const" and isinstance(value, tree.Constant):
            self._typer.locals[name.text] = value
            return ()
        target: tree.Variable | tree.Named = tree.Named(name.start, name.end, name.text, type_, node)
        if node.keyword == "var" and isinstance(type_, DataType):
            target = tree.Variable(name.start, name.end, name.text, "function", True, type_)
        self._typer.locals[name.text] = target
        return (tree.Declare(node.start, node.end, target, value, node),)

    def _assignment(self, node: nodes.AssignSyntax) -> tree.Statement:
        typer = self._typer
        target, given = typer.term(node.target) if node.target else None, typer.value(node.value)
        if target is None:
            return tree.Evaluate(node.start, node.end, concrete(given))
        if not node.operator and (pointer := atomic_pointer(target)):
            operands = [pointer, given]
            store = typer.attempt(node, operands, lambda: memory_call(node, "atomicStore", None, operands))
            return tree.Evaluate(node.start, node.end, store)
        statement = tree.Assign(node.start, node.end, target, node.operator, given)

        def fitted() -> tree.Term:
            view = target.type
            if not isinstance(view, MemoryView) or view.is_pointer or not view.writable:
                raise TypingError("this cannot be assigned to")
            if not node.operator:
                return coerced(given, view.store)
            overload = overload_for(node.operator, [loaded(target), given])
            if overload.result != view.store:
                raise TypingError(f"expected {view.store}, and this gives {overload.result}")
            statement.operation = overload.operation
            return coerced(given, overload.parameters[1])

        statement.value = typer.attempt(node, [given], fitted)
        return statement

    def _switch(self, node: nodes.SwitchSyntax) -> tree.Switch:
        typer, clauses = self._typer, []
        given = typer.value(node.selector)
        listed = [[typer.value(each) if each else None for each in values] for values, _ in node.clauses]
        shared = common_type([given.type, *(each.type for values in listed for each in values if each)])
        selector = typer.attempt(node, [given], lambda: coerced(given, concrete_type(shared or UNKNOWN_TYPE)))
        for values, (_, body) in zip(listed, node.clauses, strict=True):
            with self._scope("switch"):
                clauses.append((tuple([self._case_value(each) if each else None for each in values]), self.block(body)))
        return tree.Switch(node.start, node.end, selector, tuple(clauses))

    def _case_value(self, term: tree.Term) -> int:
        if (number := integer_in(term)) is not None:
            return number
        self._typer.errors.append(self._typer.source.error("expected a constant integer", term.start))
        return 0

    def _loop(self, node: nodes.LoopSyntax) -> tree.Block:
        with self._scope("loop"):
            setup = self._statements([node.setup])
            condition = self._typer.value_as(node.condition, BOOL) if node.condition else None
            update = self._statements([node.update])
            with self._scope():  # `continuing` sees what the body declares
                body, continuing = self._statements(node.body.statements), self._statements([node.continuing])
        return (*setup, tree.Loop(node.start, node.end, condition, body, update + continuing, node))

    def _keyword(self, node: nodes.KeywordSyntax) -> tree.Block:
        typer, keyword = self._typer, node.keyword
        if keyword == "const_assert":
            check_assertion(typer, node)
            return ()
        lacks_loop = keyword == "continue" and "loop" not in self._exits
        is_misplaced = lacks_loop or (keyword.startswith("break") and not self._exits)
        if is_misplaced or (keyword == "return" and not node.value and self._result != VOID):
            typer.errors.append(typer.source.error(f"this '{keyword}' cannot stand here", node.start))
        if keyword == "break if" and node.value:
            leave = (tree.Jump(node.start, node.end, "break"),)
            return (tree.If(node.start, node.end, ((typer.value_as(node.value, BOOL), leave),), ()),)
        value = typer.value_as(node.value, self._result) if node.value else None
        return (tree.Jump(node.start, node.end, keyword, value),)
