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
    parser, module = _Parser(source), nodes.Module(source)
    while parser.next.text in DIRECTIVES:
        module.directives.append(parser.directive())
    return module


class _Parser(TokenReader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._module = nodes.Module(source)
        self._block_depth = self._expression_depth = 0
        self._deepest_brace = 0, 0  # in the function at hand
        self._heights: dict[nodes.ExpressionSyntax, int] = {}
        self._mentions: list[str] = []  # in the declaration at hand

    def module(self) -> nodes.Module:
        module = self._module
        while not self.is_done:
            self._mentions = []
            if self.next.text in DIRECTIVES:
                module.directives.append(self.directive())
            elif self.next.text == "const_assert":
                module.assertions.append(self._keyword_statement())
                self.expect(";")
            elif not self.accept(";"):
                declaration = self._global(self._attributes())
                if (name := declaration.name.text) in module.declarations:
                    raise self.source.error(f"'{name}' is declared twice", declaration.name.start)
                module.declarations[name], module.mentions[name] = declaration, self._mentions
        return module

    def directive(self) -> nodes.DirectiveSyntax:
        keyword, names = self.take(), []
        while not self.accept(";"):
            if not any(map(self.accept, "(),.")):
                names.append(self.name().text)
        return nodes.DirectiveSyntax(keyword.start, self.end, keyword.text, tuple(names))

    def _global(self, attributes: nodes.Attributes) -> nodes.GlobalSyntax:
        start = self.next.start
        if self.next.text in ("var", "const", "override", "alias"):
            declaration = self._declaration(attributes)
            self.expect(";")
            return declaration
        if self.accept("struct"):
            name, members = self.name(), self._fields("member", "{", "}")
            return nodes.StructSyntax(start, self.end, name, members)
        if self.accept("fn"):
            name, parameters, result = self.name(), self._fields("parameter", "(", ")"), None
            if self.accept("->"):
                self._attributes()
                result = self._type()
            body = self._function_body()
            return nodes.FunctionSyntax(
                start, body.end, name, attributes, parameters, result, body, self._deepest_brace
            )
        raise self.unexpected("a declaration")

    def _fields(self, keyword: str, opening: str, closing: str) -> tuple[nodes.DeclarationSyntax, ...]:
        fields = []
        self.expect(opening)
        while self.next.text != closing:
            start, attributes, name = self.next.start, self._attributes(), self.name()
            self.expect(":")
            type_ = self._type()
            fields.append(nodes.DeclarationSyntax(start, self.end, keyword, name, attributes, type=type_))
            if not self.accept(","):
                break
        self.expect(closing)
        return tuple(fields)

    # Statements.

    def _function_body(self) -> nodes.BlockSyntax:
        """An error in it costs only this function: another entry point may not need it, and `init` can guess."""
        opening, self._deepest_brace = self.position, (0, 0)
        try:
            return self._block()
        except ShaderError as error:
            if not (tokens := self.braces_from(opening)):
                raise
            self._block_depth = self._expression_depth = 0
            free = [token for before, token in pairwise(tokens) if token.kind == "name" and before.text != "."]
            self._mentions += [token.text for token in free]
            start, end = tokens[0].start, tokens[-1].end
            self._deepest_brace = 1, start
            names = tuple(nodes.NameSyntax(token.start, token.end, token.text) for token in free)
            return nodes.BlockSyntax(start, end, (nodes.UnreadSyntax(start, end, error.with_traceback(None), names),))

    def _block(self) -> nodes.BlockSyntax:
        start, statements = self._opened()
        return nodes.BlockSyntax(start, self.expect("}").end, statements)

    def _declaration(self, attributes: nodes.Attributes) -> nodes.DeclarationSyntax:
        """From its keyword up to its semicolon."""
        keyword, template, name = self.take(), self._template(), self.name()
        type_ = self._type() if self.accept("=" if keyword.text == "alias" else ":") else None
        needs_value = keyword.text in ("let", "const") or (keyword.text == "alias" and not type_)
        has_value = self.expect("=") if needs_value else self.accept("=")
        initializer = self._expression() if has_value else None
        return nodes.DeclarationSyntax(
            keyword.start, self.end, keyword.text, name, attributes, template, type_, initializer
        )

    def _keyword_statement(self) -> nodes.KeywordSyntax:
        token = self.take()
        keyword = "break if" if token.text == "break" and self.accept("if") else token.text
        has_value = keyword in ("break if", "const_assert") or (keyword == "return" and self.next.text != ";")
        value = self._expression() if has_value else None
        return nodes.KeywordSyntax(token.start, self.end, keyword, value)

    def _opened(self) -> tuple[int, tuple[nodes.StatementSyntax, ...]]:
        """An opening brace, and the statements up to the closing one or to `continuing`."""
        statements = []
        self._attributes()
        start = self.expect("{").start
        self._block_depth += 1
        self._deepest_brace = max(self._deepest_brace, (self._block_depth, start))
        if self._block_depth > _MAX_BLOCK_NESTING:
            raise self.source.error(f"blocks are nested deeper than the limit of {_MAX_BLOCK_NESTING}", start)
        while self.next.text not in ("}", "continuing"):
            if self.is_done:
                raise self.source.error("this '{' is never closed", start)
            if not self.accept(";"):
                statements.append(self._statement())
        self._block_depth -= 1
        return start, tuple(statements)

    def _statement(self) -> nodes.StatementSyntax:
        self._attributes()
        statement: nodes.StatementSyntax
        match self.next.text:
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
        self.expect(";")
        return statement

    def _simple_statement(self) -> nodes.StatementSyntax:
        """One that may also stand in the head of a `for`."""
        start = self.next.start
        if self.next.text in ("var", "let", "const"):
            return self._declaration({})
        target = None if self.accept("_") else self._unary()
        if target and self.next.text in ("++", "--"):
            step = self.take()
            one = nodes.LiteralSyntax(step.start, step.end, "1")
            return nodes.AssignSyntax(start, step.end, target, step.text[0], one)
        if self.next.text == "=" or (target and self.next.text in COMPOUND_ASSIGNMENTS):
            operator, value = self.take().text[:-1], self._expression()
            return nodes.AssignSyntax(start, self.end, target, operator, value)
        if isinstance(target, nodes.CallSyntax):
            return target
        raise self.unexpected("'='")

    def _if(self) -> nodes.IfSyntax:
        start, branches = self.next.start, []
        while self.accept("if"):
            branches.append((self._expression(), self._block()))
            if not self.accept("else"):
                return nodes.IfSyntax(start, self.end, tuple(branches), None)
        otherwise = self._block()
        return nodes.IfSyntax(start, self.end, tuple(branches), otherwise)

    def _switch(self) -> nodes.SwitchSyntax:
        start, clauses = self.take().start, []
        selector = self._expression()
        self._attributes()
        self.expect("{")
        while not self.accept("}"):
            values: list[nodes.ExpressionSyntax | None] = [None] if self.accept("default") else self._case_values()
            self.accept(":")
            clauses.append((tuple(values), self._block()))
        return nodes.SwitchSyntax(start, self.end, selector, tuple(clauses))

    def _case_values(self) -> list[nodes.ExpressionSyntax | None]:
        values: list[nodes.ExpressionSyntax | None] = []
        self.expect("case")
        while not values or (self.accept(",") and self.next.text not in (":", "{", "@")):
            values.append(None if self.accept("default") else self._expression())
        return values

    def _tested_loop(self) -> nodes.LoopSyntax:
        keyword = self.take()
        setup = update = condition = None
        if keyword.text == "while":
            condition = self._expression()
        else:
            self.expect("(")
            setup = None if self.next.text == ";" else self._simple_statement()
            self.expect(";")
            condition = None if self.next.text == ";" else self._expression()
            self.expect(";")
            update = None if self.next.text == ")" else self._simple_statement()
            self.expect(")")
        body = self._block()
        return nodes.LoopSyntax(keyword.start, body.end, keyword.text, body, setup, condition, update)

    def _bare_loop(self) -> nodes.LoopSyntax:
        start = self.take().start
        opening, statements = self._opened()
        self._block_depth += 1
        continuing = self._block() if self.accept("continuing") else None
        self._block_depth -= 1
        body = nodes.BlockSyntax(opening, self.expect("}").end, statements)
        return nodes.LoopSyntax(start, body.end, "loop", body, continuing=continuing)

    # Expressions.

    def _expression(self, least_rank: int = 1) -> nodes.ExpressionSyntax:
        start = self.next.start
        left = self._unary()
        while (rank := _RANKS.get(self.next.text, 0)) >= least_rank:
            operator = self.operator()
            operands = (left, self._expression(rank + 1))
            left = self._made(nodes.OperatorSyntax(start, self.end, operator, operands), *operands)
        return left

    def _unary(self) -> nodes.ExpressionSyntax:
        start = self.next.start
        self._expression_depth += 1
        if self._expression_depth > nodes.MAX_DEPTH:
            raise self._too_deep(start)
        if self.next.text in _PREFIXES:
            operator, operand = self.operator(), self._unary()
            node = self._made(nodes.OperatorSyntax(start, self.end, operator, (operand,)), operand)
        else:
            node = self._with_accessors(self._primary(), start)
        self._expression_depth -= 1
        return node

    def _type(self) -> nodes.NameSyntax:
        token = self.name()
        self._mentions.append(token.text)
        template = self._template()
        node = nodes.NameSyntax(token.start, self.end, token.text, template)
        self._made(node, *template)
        return node

    def _template(self) -> tuple[nodes.ExpressionSyntax, ...]:
        return self._listed(CLOSE_TEMPLATE) if self.accept(OPEN_TEMPLATE) else ()

    def _attributes(self) -> nodes.Attributes:
        attributes = {}
        while self.next.text == "@":
            start, name = self.take().start, self.name()
            arguments = self._listed(")") if self.accept("(") else ()
            if name.text in _NEED_AN_ARGUMENT and not arguments:
                raise self.source.error(f"@{name.text} lacks an argument", name.start)
            attributes[name.text] = nodes.AttributeSyntax(start, self.end, name.text, arguments)
            self._module.attributes.append(attributes[name.text])
        return attributes

    def _primary(self) -> nodes.ExpressionSyntax:
        token = self.next
        if token.kind == "number" or token.text in ("true", "false"):
            return nodes.LiteralSyntax(token.start, self.take().end, token.text)
        if self.accept("("):
            inner = self._expression()
            self.expect(")")
            return inner
        if token.kind != "name":
            raise self.unexpected("an expression")
        name = self._type()
        if not self.accept("("):
            return name
        arguments = self._listed(")")
        return self._made(nodes.CallSyntax(token.start, self.end, name, arguments), name, *arguments)

    def _with_accessors(self, base: nodes.ExpressionSyntax, start: int) -> nodes.ExpressionSyntax:
        while self.next.text in (".", "["):
            if self.take().text == ".":
                name = self.name()
                base = self._made(nodes.MemberSyntax(start, name.end, base, name.text), base)
            else:
                index = self._expression()
                base = self._made(nodes.IndexSyntax(start, self.expect("]").end, base, index), base, index)
        return base

    def _listed(self, closing: str) -> tuple[nodes.ExpressionSyntax, ...]:
        items = []
        while self.next.text != closing:
            items.append(self._expression())
            if not self.accept(","):
                break
        self.expect(closing)
        return tuple(items)

    def _made(self, node: nodes.ExpressionSyntax, *children: nodes.ExpressionSyntax) -> nodes.ExpressionSyntax:
        """A long sum is deep too, although parsing it does not recurse."""
        if children:
            self._heights[node] = 1 + max([self._heights.pop(child, 1) for child in children])
            if self._heights[node] > nodes.MAX_DEPTH:
                raise self._too_deep(node.start)
        return node

    def _too_deep(self, offset: int) -> ShaderError:
        return self.source.error(f"this expression is deeper than the limit of {nodes.MAX_DEPTH:,}", offset)
