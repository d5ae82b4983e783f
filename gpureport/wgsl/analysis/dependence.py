"""Which terms are sure to be worked out from a value, in the invocation that has it.

`influence` errs towards too many, and this towards too few. It follows arithmetic, names, and variables that are only
ever updated from their own value. It stops at memory, at a choice such as `select`, and at a part of a value.
"""

from collections import defaultdict
from collections.abc import Sequence

from gpureport.wgsl.analysis.influence import reachable
from gpureport.wgsl.analysis.references import Holder, route_to
from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.semantics import tree

# What these give any lane depends on what every active lane passes.
REDUCTIONS = frozenset(
    f"subgroup{how}" for how in ("Add", "Mul", "Min", "Max", "And", "Or", "Xor", "All", "Any", "Ballot")
)
_CHOICES = ("select", "&&", "||")
_Edges = defaultdict[tree.Term, list[tree.Term]]


class Dependence:
    def __init__(self, functions: Sequence[tree.Function]) -> None:
        self._within: _Edges = defaultdict(list)  # one statement
        self._onwards: _Edges = defaultdict(list)  # from the value that a statement gives a name, to uses of that
        self._if_run: _Edges = defaultdict(list)  # likewise, where a use may be reached without the statement
        self._uses: defaultdict[Holder, list[tree.Term]] = defaultdict(list)
        terms = [term for function in functions for term in tree.terms_in(function.body)]
        for term in terms:
            if isinstance(term, tree.Use):
                self._uses[term.target].append(term)
            for operand in term.operands if _needs_all_operands(term) else ():
                self._within[operand].append(term)
        pointed_to = {route_to(term).holder for term in terms if isinstance(term, tree.Alias)}
        for function in functions:
            self._add_calls(function, [x for x in terms if isinstance(x, tree.Call) and x.function is function])
            for holder, writes in _writes_in(function).items():
                if holder not in pointed_to:
                    self._add_writes(holder, writes)
        self._edges = {term: self._within[term] + self._onwards[term] for term in terms}

    def on(self, source: tree.Term) -> set[tree.Term]:
        """Each time that `source` has been evaluated. A reference stands for what is loaded from it."""
        own = reachable([source], self._within)
        return reachable([*own, *(use for term in own for use in self._if_run.get(term, ()))], self._edges)

    def _add_calls(self, function: tree.Function, calls: list[tree.Call]) -> None:
        if len(calls) != 1:  # or else one call's argument would seem to reach another's result
            return
        for parameter, argument in zip(function.parameters, calls[0].operands, strict=True):
            self._onwards[argument] += self._uses[parameter]
        results = [x.value for x in tree.statements_in(function.body) if isinstance(x, tree.Jump) and x.value]
        if len(results) == 1:
            self._within[results[0]] += calls

    def _add_writes(self, holder: Holder, writes: list[tuple[tree.Declare | tree.Assign, int]]) -> None:
        """Only the last that replaces the value counts, and the updates after it."""
        uses = self._uses[holder]
        updating = reachable(uses, self._within)
        for write, block_end in reversed(writes):
            is_whole = isinstance(write, tree.Declare) or isinstance(write.target, tree.Use)
            for use in (each for each in uses if each.start >= write.end):
                if write.value and is_whole:
                    (self._onwards if use.start < block_end else self._if_run)[write.value].append(use)
            if not (isinstance(write, tree.Assign) and is_whole and (write.operation or write.value in updating)):
                return


def _needs_all_operands(term: tree.Term) -> bool:
    if not isinstance(term, tree.Operation):
        return isinstance(term, tree.Load)
    return term.name in REDUCTIONS or (term.name not in _CHOICES and bool(pure_function(term.name, term.type)))


def _writes_in(function: tree.Function) -> dict[Holder, list[tuple[tree.Declare | tree.Assign, int]]]:
    """To its own names, in the order of the text. Each is with the end of the block that it stands in."""
    statements = list(tree.statements_in(function.body))
    blocks = (function.body, *(block for each in statements for block in tree.blocks_of(each)))
    ends = {statement: end for block in blocks if block for end in [max(x.end for x in block)] for statement in block}
    writes: dict[Holder, list[tuple[tree.Declare | tree.Assign, int]]] = {}
    for statement in statements:
        if isinstance(statement, tree.Declare):
            writes[statement.target] = [(statement, ends[statement])]
        elif isinstance(statement, tree.Assign) and (holder := route_to(statement.target).holder) in writes:
            writes[holder].append((statement, ends[statement]))
    return writes
