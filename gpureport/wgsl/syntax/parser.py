"""Parses a whole shader. Any text gives a module or a located error, in time linear in its size."""

from itertools import pairwise

from gpureport.errors import ShaderError
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax import nodes
from gpureport.wgsl.syntax.tokens import CLOSE_TEMPLATE, OPEN_TEMPLATE, TokenReader

DIRECTIVES = ("enable", "requires", "diagnostic")

_MAX_BLOCK_NESTING = 255  # twice what WGSL promises
COMPOUND_ASSIGNMENTS = ("+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=")

# WGSL asks for parentheses between most of these. wgpu does not, and ranks them as C does.
_LOOSEST_FIRST = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ - --", "* / %")
_RANKS = {operator: rank for rank, level in enumerate(_LOOSEST_FIRST, 1) for operator in level.split()}
_PREFIXES = ("-", "--", "!", "~", "*", "&")
_NEED_AN_ARGUMENT = ("align", "binding", "builtin", "group", "id", "size", "subgroup_size", "workgroup_size")


def parse_module(source: Source) -> nodes.Module:
    with nodes.room_for_deep_trees():
        return _Parser(source).module()


def parse_directives(source: Source) -> nodes.Module:
    """Only those that the shader opens with. An extension that they enable may have a syntax of its own."""
    return _Parser(source).opening()


class _Parser:
    def __init__(self, source: Source) -> None:
        self._reader = TokenReader(source)
        self._module = nodes.Module(source)
        self._block_depth = self._expression_depth = 0
        self._heights: dict[nodes.ExpressionSyntax, int] = {}
        self._mentions: list[str] = []  # in the declaration at hand

    def opening(self) -> nodes.Module:
        while self._reader.next.text in DIRECTIVES:
            self._module.directives.append(self._directive())
        return self._module

    def module(self) -> nodes.Module:
        reader, module = self._reader, self._module
        while not reader.is_done:
            if reader.next.text in DIRECTIVES:
                module.directives.append(self._directive())
            elif reader.next.text == "const_assert":
                module.assertions.append(self._keyword_statement())
                reader.expect(";")
            elif not reader.accept(";"):
                self._mentions = []
                declaration = self._global(self._attributes())
                if (name := declaration.name.text) in module.declarations:
                    raise reader.source.error(f"'{name}' is declared twice", declaration.name.start)
                module.declarations[name], module.mentions[name] = declaration, self._mentions
        return module

    def _directive(self) -> nodes.DirectiveSyntax:
        reader, keyword, names = self._reader, self._reader.take(), []
        while not reader.accept(";"):
            if not any(map(reader.accept, "(),.")):
                names.append(reader.name().text)
        return nodes.DirectiveSyntax(keyword.start, reader.end, keyword.text, tuple(names))

    def _global(self, attributes: nodes.Attributes) -> nodes.GlobalSyntax:
        reader, start = self._reader, self._reader.next.start
        if reader.next.text in ("var", "const", "override", "alias"):
            declaration = self._declaration(attributes)
            reader.expect(";")
            return declaration
        if reader.accept("struct"):
            name, members = reader.name(), self._fields("member", "{", "}")
            return nodes.StructSyntax(start, reader.end, name, members)
        if reader.accept("fn"):
            name, parameters, result = reader.name(), self._fields("parameter", "(", ")"), None
            if reader.accept("->"):
                self._attributes()
                result = self._type()
            body = self._function_body()
            return nodes.FunctionSyntax(start, body.end, name, attributes, parameters, result, body)
        raise reader.unexpected("a declaration")

    def _fields(self, keyword: str, opening: str, closing: str) -> tuple[nodes.DeclarationSyntax, ...]:
        reader, fields = self._reader, []
        reader.expect(opening)
        while reader.next.text != closing:
            start, attributes, name = reader.next.start, self._attributes(), reader.name()
            reader.expect(":")
            type_ = self._type()
            fields.append(nodes.DeclarationSyntax(start, reader.end, keyword, name, attributes, type=type_))
            if not reader.accept(","):
                break
        reader.expect(closing)
        return tuple(fields)

    # Statements.

    def _function_body(self) -> nodes.BlockSyntax:
        """An error in it costs only this function: another entry point may not need it, and `init` can guess."""
        opening = self._reader.position
        try:
            return self._block()
        except ShaderError as error:
            if not (tokens := self._reader.braces_from(opening)):
                raise
            self._block_depth = self._expression_depth = 0
            free = [token for before, token in pairwise(tokens) if token.kind == "name" and before.text != "."]
            self._mentions += [token.text for token in free]
            start, end = tokens[0].start, tokens[-1].end
            names = tuple(nodes.NameSyntax(token.start, token.end, token.text) for token in free)
            return nodes.BlockSyntax(start, end, (nodes.UnreadSyntax(start, end, error.with_traceback(None), names),))

    def _block(self) -> nodes.BlockSyntax:
        start, statements = self._opened()
        return nodes.BlockSyntax(start, self._reader.expect("}").end, statements)

    def _declaration(self, attributes: nodes.Attributes) -> nodes.DeclarationSyntax:
        """From its keyword up to its semicolon."""
        reader = self._reader
        keyword, template, name = reader.take(), self._template(), reader.name()
        type_ = self._type() if reader.accept("=" if keyword.text == "alias" else ":") else None
        needs_value = keyword.text in ("let", "const") or (keyword.text == "alias" and not type_)
        has_value = reader.expect("=") if needs_value else reader.accept("=")
        initializer = self._expression() if has_value else None
        return nodes.DeclarationSyntax(
            keyword.start, reader.end, keyword.text, name, attributes, template, type_, initializer
        )

    def _keyword_statement(self) -> nodes.KeywordSyntax:
        reader, token = self._reader, self._reader.take()
        keyword = "break if" if token.text == "break" and reader.accept("if") else token.text
        has_value = keyword in ("break if", "const_assert") or (keyword == "return" and reader.next.text != ";")
        value = self._expression() if has_value else None
        return nodes.KeywordSyntax(token.start, reader.end, keyword, value)

    def _opened(self) -> tuple[int, tuple[nodes.StatementSyntax, ...]]:
        """An opening brace, and the statements up to the closing one or to `continuing`."""
        reader, statements = self._reader, []
        self._attributes()
        start = reader.expect("{").start
        self._block_depth += 1
        if self._block_depth > _MAX_BLOCK_NESTING:
            raise reader.source.error(f"blocks are nested deeper than the limit of {_MAX_BLOCK_NESTING}", start)
        while reader.next.text not in ("}", "continuing"):
            if reader.is_done:
                raise reader.source.error("this '{' is never closed", start)
            if not reader.accept(";"):
                statements.append(self._statement())
        self._block_depth -= 1
        return start, tuple(statements)

    def _statement(self) -> nodes.StatementSyntax:
        self._attributes()
        statement: nodes.StatementSyntax
        match self._reader.next.text:
            case "{":
                return self._block()
            case "if":
                return self._if()
            case "switch":
                return self._switch()
            case "for" | "while":
                return self._tested_loop()
            case "loop":
                return self._bare_loop()
            case "break" | "continue" | "return" | "discard" | "const_assert":
                statement = self._keyword_statement()
            case _:
                statement = self._simple_statement()
        self._reader.expect(";")
        return statement

    def _simple_statement(self) -> nodes.StatementSyntax:
        """One that may also stand in the head of a `for`."""
        reader, start = self._reader, self._reader.next.start
        if reader.next.text in ("var", "let", "const"):
            return self._declaration({})
        target = None if reader.accept("_") else self._unary()
        if target and reader.next.text in ("++", "--"):
            step = reader.take()
            one = nodes.LiteralSyntax(step.start, step.end, "1")
            return nodes.AssignSyntax(start, step.end, target, step.text[0], one)
        if reader.next.text == "=" or (target and reader.next.text in COMPOUND_ASSIGNMENTS):
            operator, value = reader.take().text[:-1], self._expression()
            return nodes.AssignSyntax(start, reader.end, target, operator, value)
        if isinstance(target, nodes.CallSyntax):
            return target
        raise reader.unexpected("'='")

    def _if(self) -> nodes.IfSyntax:
        reader, start, branches = self._reader, self._reader.next.start, []
        while reader.accept("if"):
            branches.append((self._expression(), self._block()))
            if not reader.accept("else"):
                return nodes.IfSyntax(start, reader.end, tuple(branches), None)
        otherwise = self._block()
        return nodes.IfSyntax(start, reader.end, tuple(branches), otherwise)

    def _switch(self) -> nodes.SwitchSyntax:
        reader, start, clauses = self._reader, self._reader.take().start, []
        selector = self._expression()
        self._attributes()
        reader.expect("{")
        while not reader.accept("}"):
            values: list[nodes.ExpressionSyntax | None] = [None] if reader.accept("default") else self._case_values()
            reader.accept(":")
            clauses.append((tuple(values), self._block()))
        return nodes.SwitchSyntax(start, reader.end, selector, tuple(clauses))

    def _case_values(self) -> list[nodes.ExpressionSyntax | None]:
        reader = self._reader
        values: list[nodes.ExpressionSyntax | None] = []
        reader.expect("case")
        while not values or (reader.accept(",") and reader.next.text not in (":", "{", "@")):
            values.append(None if reader.accept("default") else self._expression())
        return values

    def _tested_loop(self) -> nodes.LoopSyntax:
        reader, keyword = self._reader, self._reader.take()
        setup = update = condition = None
        if keyword.text == "while":
            condition = self._expression()
        else:
            reader.expect("(")
            setup = None if reader.next.text == ";" else self._simple_statement()
            reader.expect(";")
            condition = None if reader.next.text == ";" else self._expression()
            reader.expect(";")
            update = None if reader.next.text == ")" else self._simple_statement()
            reader.expect(")")
        body = self._block()
        return nodes.LoopSyntax(keyword.start, body.end, keyword.text, body, setup, condition, update)

    def _bare_loop(self) -> nodes.LoopSyntax:
        reader, start = self._reader, self._reader.take().start
        opening, statements = self._opened()
        self._block_depth += 1
        continuing = self._block() if reader.accept("continuing") else None
        self._block_depth -= 1
        body = nodes.BlockSyntax(opening, reader.expect("}").end, statements)
        return nodes.LoopSyntax(start, body.end, "loop", body, continuing=continuing)

    # Expressions.

    def _expression(self, least_rank: int = 1) -> nodes.ExpressionSyntax:
        reader, start = self._reader, self._reader.next.start
        left = self._unary()
        while (rank := _RANKS.get(reader.next.text, 0)) >= least_rank:
            operator = self._operator()
            operands = (left, self._expression(rank + 1))
            left = self._made(nodes.OperatorSyntax(start, reader.end, operator, operands), *operands)
        return left

    def _unary(self) -> nodes.ExpressionSyntax:
        reader, start = self._reader, self._reader.next.start
        self._expression_depth += 1
        if self._expression_depth > nodes.MAX_DEPTH:
            raise self._too_deep(start)
        if reader.next.text in _PREFIXES:
            operator, operand = self._operator(), self._unary()
            node = self._made(nodes.OperatorSyntax(start, reader.end, operator, (operand,)), operand)
        else:
            node = self._with_accessors(self._primary(), start)
        self._expression_depth -= 1
        return node

    def _type(self) -> nodes.NameSyntax:
        token = self._reader.name()
        self._mentions.append(token.text)
        template = self._template()
        node = nodes.NameSyntax(token.start, self._reader.end, token.text, template)
        self._made(node, *template)
        return node

    def _template(self) -> tuple[nodes.ExpressionSyntax, ...]:
        return self._listed(CLOSE_TEMPLATE) if self._reader.accept(OPEN_TEMPLATE) else ()

    def _attributes(self) -> nodes.Attributes:
        reader, attributes = self._reader, {}
        while reader.next.text == "@":
            start, name = reader.take().start, reader.name()
            arguments = self._listed(")") if reader.accept("(") else ()
            if name.text in _NEED_AN_ARGUMENT and not arguments:
                raise reader.source.error(f"@{name.text} lacks an argument", name.start)
            attributes[name.text] = nodes.AttributeSyntax(start, reader.end, name.text, arguments)
            self._module.attributes.append(attributes[name.text])
        return attributes

    def _operator(self) -> str:
        if self._reader.next.text != "--":
            return self._reader.take().text
        self._reader.take_first_character()
        return "-"

    def _primary(self) -> nodes.ExpressionSyntax:
        reader, token = self._reader, self._reader.next
        if token.kind == "number" or token.text in ("true", "false"):
            return nodes.LiteralSyntax(token.start, reader.take().end, token.text)
        if reader.accept("("):
            inner = self._expression()
            reader.expect(")")
            return inner
        if token.kind != "name":
            raise reader.unexpected("an expression")
        name = self._type()
        if not reader.accept("("):
            return name
        arguments = self._listed(")")
        return self._made(nodes.CallSyntax(token.start, reader.end, name, arguments), name, *arguments)

    def _with_accessors(self, base: nodes.ExpressionSyntax, start: int) -> nodes.ExpressionSyntax:
        reader = self._reader
        while reader.next.text in (".", "["):
            if reader.take().text == ".":
                name = reader.name()
                base = self._made(nodes.MemberSyntax(start, name.end, base, name.text), base)
            else:
                index = self._expression()
                base = self._made(nodes.IndexSyntax(start, reader.expect("]").end, base, index), base, index)
        return base

    def _listed(self, closing: str) -> tuple[nodes.ExpressionSyntax, ...]:
        items = []
        while self._reader.next.text != closing:
            items.append(self._expression())
            if not self._reader.accept(","):
                break
        self._reader.expect(closing)
        return tuple(items)

    def _made(self, node: nodes.ExpressionSyntax, *children: nodes.ExpressionSyntax) -> nodes.ExpressionSyntax:
        """A long sum is deep too, although parsing it does not recurse."""
        if children:
            self._heights[node] = 1 + max([self._heights.pop(child, 1) for child in children])
            if self._heights[node] > nodes.MAX_DEPTH:
                raise self._too_deep(node.start)
        return node

    def _too_deep(self, offset: int) -> ShaderError:
        return self._reader.source.error(f"this expression is deeper than the limit of {nodes.MAX_DEPTH:,}", offset)
