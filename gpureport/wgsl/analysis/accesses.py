"""Every access to a module's variables that an entry point can make, through any pointers and calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from gpureport.wgsl.analysis.influence import reachable
from gpureport.wgsl.analysis.references import Holder, route_to
from gpureport.wgsl.semantics import builtins, matrices, tree
from gpureport.wgsl.types import HandleType, MemoryView

Action = Literal["read", "write", "update", "measure"]  # an update reads and writes; arrayLength measures
_ACTIONS: dict[str, Action] = {
    **{"arrayLength": "measure", "bufferLength": "measure", "atomicStore": "write"},
    **{"atomicLoad": "read", "workgroupUniformLoad": "read", "textureStore": "write"},
    **dict.fromkeys(builtins.MEASURES, "measure"),
    **dict.fromkeys(builtins.WGPU_ATOMICS, "update"),
}
_Path = tuple[Holder, tuple[str, ...]]  # with the struct members that lead into it
_Pair = tuple[Holder, Holder, bool]  # a texture, a sampler, and whether it is a gather


class _Site(Struct, frozen=True):
    """An access as it is written."""

    action: Action
    is_atomic: bool
    reference: tree.Term  # the reference or pointer through which it is made
    statement: tree.Statement
    function: tree.Function


class Access(_Site, frozen=True):
    variable: tree.Variable
    members: tuple[str, ...]  # of structs, that lead to an atomic; empty for any other access

    @property
    def reads(self) -> bool:
        return self.action in ("read", "update")

    @property
    def writes(self) -> bool:
        return self.action in ("write", "update")


class AccessAnalysis:
    """Keeps where pointers flow as a graph, and follows it only from the variables that are asked about.

    Pairing every variable with every access that may reach it would take quadratic time.
    """

    def __init__(self, functions: Sequence[tree.Function]) -> None:
        """Each function comes before those that it calls."""
        self._sites: dict[Holder, list[tuple[_Site, tuple[str, ...]]]] = defaultdict(list)  # with their members
        self._flows_to: dict[Holder, dict[_Path, None]] = defaultdict(dict)
        self._flows_from: dict[Holder, dict[Holder, None]] = defaultdict(dict)
        self._only_targets: dict[tree.Named, tree.Variable | None] = {}
        for function in functions:
            self._record(function)
        with_atomics = (holder for holder, sites in self._sites.items() if any(site.is_atomic for site, _ in sites))
        self._leads_to_atomics = reachable(with_atomics, self._flows_from)

    @cached_property
    def accesses(self) -> list[Access]:
        """To every variable."""
        return self.accesses_to(each for each in (*self._sites, *self._flows_to) if isinstance(each, tree.Variable))

    def accesses_to(self, variables: Iterable[tree.Variable]) -> list[Access]:
        """In the order of the text."""
        found = (access for variable in dict.fromkeys(variables) for access in self._followed(variable))
        return sorted(found, key=lambda access: access.reference.start)

    def only_target(self, pointer: tree.Named) -> tree.Variable | None:
        """The variable that it leads into, if that is always the same one."""
        return self._only_targets.get(pointer)

    def _followed(self, variable: tree.Variable) -> Iterator[Access]:
        waiting: list[_Path] = [(variable, ())]
        seen, visited = set(waiting), set[Holder]()
        while waiting:
            holder, outer = waiting.pop()
            for site, inner in self._sites.get(holder, ()):
                if site.is_atomic or holder not in visited:
                    yield Access(**asdict(site), variable=variable, members=(*outer, *inner) if site.is_atomic else ())
            visited.add(holder)
            for pointer, members in self._flows_to.get(holder, ()):
                if (path := (pointer, (*outer, *members) if pointer in self._leads_to_atomics else ())) not in seen:
                    seen.add(path)
                    waiting.append(path)

    def _record(self, function: tree.Function) -> None:
        for statement in tree.statements_in(function.body):
            if isinstance(statement, tree.Declare) and isinstance(statement.target, tree.Named) and statement.value:
                self._point(statement.target, statement.value)
            for reference, action, is_atomic in self._actions(statement):
                if path := _path_of(reference):
                    self._sites[path[0]].append((_Site(action, is_atomic, reference, statement, function), path[1]))

    def _actions(self, statement: tree.Statement) -> Iterator[tuple[tree.Term, Action, bool]]:
        if isinstance(statement, tree.Assign):
            yield statement.target, "update" if statement.operation else "write", False
        for term in tree.terms_within(*tree.terms_of(statement)):
            name = term.name if isinstance(term, tree.Operation) else ""
            if isinstance(term, tree.Load):
                yield term.operands[0], "read", False
            elif name in (matrices.LOAD, matrices.STORE):
                yield term.operands[0], "read" if name == matrices.LOAD else "write", False
            elif name in builtins.ON_POINTERS and name not in builtins.BUFFER_VIEWS:
                yield term.operands[0], _ACTIONS.get(name, "update"), name.startswith("atomic")
            elif isinstance(term, tree.Operation) and name in builtins.ON_TEXTURES:
                yield builtins.texture_of(term), _ACTIONS.get(name, "read"), False
            elif isinstance(term, tree.Call):
                for parameter, argument in zip(term.function.parameters, term.operands, strict=True):
                    self._point(parameter, argument)
            elif isinstance(term, tree.Invalid):  # it may do anything with what it is given
                views = [(each, each.type) for each in term.operands if isinstance(each.type, MemoryView)]
                yield from ((each, "update" if view.writable else "read", False) for each, view in views)

    def _point(self, pointer: tree.Named, target: tree.Term) -> None:
        if isinstance(target.type, MemoryView | HandleType) and (path := _path_of(target)):
            source, members = path
            self._flows_to[source][pointer, members] = self._flows_from[pointer][source] = None
            variable = source if isinstance(source, tree.Variable) else self.only_target(source)
            self._only_targets[pointer] = variable if self._only_targets.get(pointer, variable) is variable else None


def _path_of(term: tree.Term) -> _Path | None:
    """Where a reference or pointer starts, unless that is a function's own variable."""
    route = route_to(term)
    if not (holder := route.holder) or (isinstance(holder, tree.Variable) and holder.space == "function"):
        return None
    return holder, route.members


class Sampled(Struct, frozen=True):
    texture: tree.Handle
    sampler: tree.Handle
    is_gather: bool


def sampled_in(functions: Sequence[tree.Function]) -> tuple[Sampled, ...]:
    """Which sampler the first function uses on which texture. Each function comes before those that it calls."""
    pairs: dict[tree.Function, dict[_Pair, None]] = {}
    for function in reversed(functions):
        own = pairs[function] = {}
        for term in tree.terms_in(function.body):
            handles = {
                position: each.target
                for position, each in enumerate(term.operands)
                if isinstance(each, tree.Use) and isinstance(each.type, HandleType)
            }
            if isinstance(term, tree.Operation) and len(handles) == 2:
                texture, sampler = handles.values()
                own[texture, sampler, "Gather" in term.name] = None
            elif isinstance(term, tree.Call):
                given: dict[Holder, Holder] = {
                    term.function.parameters[position]: handle for position, handle in handles.items()
                }
                for texture, sampler, is_gather in pairs.get(term.function, ()):
                    own[given.get(texture, texture), given.get(sampler, sampler), is_gather] = None
    return tuple(
        Sampled(texture, sampler, is_gather)
        for texture, sampler, is_gather in pairs[functions[0]]
        if isinstance(texture, tree.Handle) and isinstance(sampler, tree.Handle)
    )
