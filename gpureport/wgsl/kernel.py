"""One entry point under one set of overrides: the bindings, memory and built-ins that it reaches through its calls."""

import math
from collections.abc import Iterable
from functools import cached_property

from gpureport.errors import ShaderError, UserError
from gpureport.places import Place
from gpureport.wgsl.analysis.accesses import Access, AccessAnalysis, Sampled, sampled_in
from gpureport.wgsl.analysis.influence import Influence
from gpureport.wgsl.semantics import matrices, tree
from gpureport.wgsl.semantics.expressions import integer_in
from gpureport.wgsl.semantics.program import Overrides, Program
from gpureport.wgsl.source import Source, Span
from gpureport.wgsl.syntax.nodes import DeclarationSyntax, Module, StructSyntax
from gpureport.wgsl.types import DataType, StructType

_BUFFER_SPACES = ("storage", "uniform", "immediate")
MAX_PLACES = 4  # that one finding points at


class Kernel:
    def __init__(self, module: Module, entry: str, overrides: Overrides) -> None:
        self.module = module
        self.overrides = dict(overrides)
        self.program = Program(module, overrides)
        self.names = self.program.dependencies(entry)
        reached = list(map(self.program.meaning, self.names))
        # Each comes before those that it calls.
        self.functions = [each for each in reached if isinstance(each, tree.Function)]
        self.entry = self.functions[0]
        variables = (each for each in reached if isinstance(each, tree.Variable))
        self.variables = sorted(variables, key=lambda each: each.start)
        self.buffers = [variable for variable in self.variables if variable.space in _BUFFER_SPACES]
        self.workgroup_variables = [variable for variable in self.variables if variable.space == "workgroup"]
        self.handles = [variable for variable in self.variables if isinstance(variable, tree.Handle)]
        self.textures = [handle for handle in self.handles if handle.kind.is_texture]
        self.resources = [*self.buffers, *self.textures]  # all that the host gives it data in
        named = [each for each in reached if isinstance(each, tree.Named)]
        self.unset_overrides = [each for each in named if each.syntax.keyword == "override"]
        self.workgroup_size = self._workgroup_size()
        self.invocations = math.prod(self.workgroup_size)
        self.required_subgroup_size = self.program.attribute(self.entry.syntax.attributes, "subgroup_size")

    def _workgroup_size(self) -> tuple[int, int, int]:
        if not (attribute := self.entry.syntax.attributes.get("workgroup_size")):
            raise self.module.source.error("this entry point has no @workgroup_size", self.entry.syntax.name.start)
        x, y, z, *_ = [*map(self.program.integer, attribute.arguments), 1, 1]
        if min(x, y, z) < 1:
            raise self.module.source.error(f"the workgroup size is {x}x{y}x{z}", attribute.start)
        return x, y, z

    @property
    def errors(self) -> list[ShaderError]:
        """What could not be typed. A driver's compiler may yet accept it, but the simulator cannot."""
        return [error for function in self.functions for error in function.errors]

    def declared_type(self, name: str) -> DataType | None:
        """Of a variable of the module, whether or not this entry point uses it."""
        variable = self.program.meaning(name) if name in self.module.declarations else None
        return variable.type if isinstance(variable, tree.Variable) else None

    @property
    def pipeline_constants(self) -> dict[str, float]:
        """The overrides as WebGPU names them: by their @id, where they have one."""
        declared = self.module.declared("override")
        ids = {name: self.program.attribute(declared[name].attributes, "id") for name in self.overrides}
        return {name if ids[name] is None else str(ids[name]): value for name, value in self.overrides.items()}

    def runnable(self) -> "Kernel":
        for handle in (each for each in self.handles if not (each.kind.is_texture or each.kind.is_sampler)):
            cause = f"'{handle.name}' is a {handle.kind}, and gpureport binds only buffers, textures and samplers"
            raise UserError(cause, self.module.source.place(handle.start))
        return self

    @cached_property
    def terms(self) -> list[tree.Term]:
        """Every expression that it can reach, in the order of the text."""
        in_order = sorted(self.functions, key=lambda function: function.syntax.start)
        return [term for function in in_order for term in tree.terms_in(function.body)]

    @cached_property
    def statements(self) -> list[tree.Statement]:
        """Every statement that it can reach, nested ones too."""
        return [statement for function in self.functions for statement in tree.statements_in(function.body)]

    @cached_property
    def loops(self) -> list[tree.Loop]:
        """In the order of the text."""
        return sorted((each for each in self.statements if isinstance(each, tree.Loop)), key=lambda loop: loop.start)

    @cached_property
    def discarded(self) -> frozenset[tree.Term]:
        """The expressions, such as calls of atomicAdd, whose value nothing looks at."""
        return frozenset(statement.value for statement in self.statements if isinstance(statement, tree.Evaluate))

    @cached_property
    def analysis(self) -> AccessAnalysis:
        return AccessAnalysis(self.functions)

    def accesses(self, *variables: tree.Variable) -> list[Access]:
        return self.analysis.accesses_to(variables)

    @cached_property
    def sampled(self) -> tuple[Sampled, ...]:
        return sampled_in(self.functions) if self.textures else ()

    def calls(self, *names: str) -> list[tree.Operation]:
        """Of these built-in functions. One that is a constant has been worked out already, and is not among them."""
        return [term for term in self._operations if term.name in names]

    @cached_property
    def _operations(self) -> list[tree.Operation]:
        return [term for term in self.terms if isinstance(term, tree.Operation)]

    @cached_property
    def integer_constants(self) -> list[int]:
        """The values of the module's consts and overrides that its functions name."""
        names = dict.fromkeys(name for function in self.functions for name in self.program.uses[function.name])
        return [number for name in names if (number := integer_in(self.program.meaning(name))) is not None]

    def builtin_inputs(self, parameter: tree.Named) -> tuple[DeclarationSyntax, ...]:
        """The parameter itself if it is a built-in value, else the members of its struct."""
        struct = self.module.declarations.get(parameter.type.name) if isinstance(parameter.type, StructType) else None
        return struct.members if isinstance(struct, StructSyntax) else (parameter.syntax,)

    @cached_property
    def builtins(self) -> dict[str, DeclarationSyntax]:
        inputs = (each for parameter in self.entry.parameters for each in self.builtin_inputs(parameter))
        return {each.builtin: each for each in inputs if each.builtin}

    @cached_property
    def subgroup_uses(self) -> list[Span]:
        """All through which the size of subgroups, or a lane's place in one, may have a say."""
        uses: list[Span] = [term for term in self._operations if term.name.startswith(("subgroup", "quad"))]
        for parameter in self.entry.parameters:
            for position, each in enumerate(self.builtin_inputs(parameter)):
                if "subgroup" in (each.builtin or "") and self.influence.has_effect(parameter, position):
                    uses.append(each)
        return uses

    @cached_property
    def matrix_uses(self) -> list[tree.Operation]:
        return self.calls(*matrices.OPERATIONS)

    @cached_property
    def influence(self) -> Influence:
        return Influence(self.functions)

    @cached_property
    def features(self) -> frozenset[str]:
        """What the shader needs from an adapter, under the names that `requires` takes."""
        scalars = self.program.scalars
        needs = {
            "f16": "f16" in self.module.enabled,
            "subgroups": bool(self.subgroup_uses) or any("subgroup" in name for name in self.builtins),
            "immediates": any(getattr(each, "space", "") == "immediate" for each in self.program.declarations),
            "f64": any(scalar.name == "f64" for scalar in scalars),
            "i64": any(scalar.name in ("i64", "u64") for scalar in scalars),
            "f32-atomics": any(scalar.atomic and scalar.name == "f32" for scalar in scalars),
            "i64-atomics": any(scalar.atomic and scalar.size == 8 for scalar in scalars),
        }
        return frozenset(feature for feature, needed in needs.items() if needed)

    def places(self, spans: Iterable[Span]) -> tuple[Place, ...]:
        return places_of(spans, self.module.source)


def places_of(spans: Iterable[Span], source: Source) -> tuple[Place, ...]:
    by_line: dict[tuple[str, int], Place] = {}
    for place in (source.place(span.start) for span in spans):
        by_line.setdefault((place.file, place.line), place)
    return tuple(by_line.values())[:MAX_PLACES]
