"""Types WGSL's operators and built-in functions.

Most are listed in `OVERLOADS`; constructors, and functions on pointers and textures, have code of their own.
An overload is its parameters, `->`, and its result, then the scalar types that T may be. In those:

    T        the scalar type that all the parameters share
    G        T, or a vector of T, of one shape throughout. `G:bool` has that shape, with another scalar type
    VN, V3   a vector of T. A letter is a size that must agree wherever it stands. `V4:u32` is a vec4<u32>
    MCR      a matrix of T, with C columns and R rows
    :int     i32 or u32, whatever T is

`as NAME` is the operation that computes it, where that is not named like the function.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from gpureport.records import replace
from gpureport.wgsl import types
from gpureport.wgsl.semantics import conversions, matrices
from gpureport.wgsl.semantics.conversions import TypingError
from gpureport.wgsl.semantics.tree import Operation, Term
from gpureport.wgsl.source import Span
from gpureport.wgsl.values import zero

_SCALAR_CLASSES = {
    # An abstract number becomes the first of these that it can.
    "float": "abstract-float f32 f16 f64",
    "integer": "abstract-int i32 u32 i64 u64",
    "number": "abstract-int abstract-float i32 u32 f32 f16 i64 u64 f64",
    "signed": "abstract-int abstract-float i32 f32 f16 i64 f64",
    "scalar": "abstract-int abstract-float i32 u32 f32 f16 i64 u64 f64 bool",
    "bits": "abstract-int i32 u32 i64 u64 bool",
    "concrete-integer": "i32 u32 i64 u64",
    "concrete-number": "i32 u32 f32 f16 i64 u64 f64",
    "f32": "f32",
    "bool": "bool",
}

_CONVERTIBLE = types.ScalarType | types.VectorType | types.MatrixType
_MIXED = ("G G -> G, number", "VN T -> VN, number", "T VN -> VN, number")

OVERLOADS: dict[str, tuple[str, ...]] = {
    "+ -": (*_MIXED, "MCR MCR -> MCR, float"),
    "*": (
        *_MIXED,
        "MCR T -> MCR, float",
        "T MCR -> MCR, float",
        "MCR VC -> VR, float as matrix*vector",
        "VR MCR -> VC, float as vector*matrix",
        "MKR MCK -> MCR, float as matrix*matrix",
    ),
    "/ %": _MIXED,
    "== != < <= > >=": ("G G -> G:bool, scalar",),
    "& | ^": ("G G -> G, bits",),
    "&& ||": ("G G -> G, bool",),
    "<< >>": ("G G:u32 -> G, integer",),
    "negate": ("G -> G, signed", "MCR -> MCR, float"),
    "!": ("G -> G, bool",),
    "~": ("G -> G, integer",),
    "abs": ("G -> G, number",),
    "sign": ("G -> G, signed",),
    "min max": ("G G -> G, number",),
    "clamp": ("G G G -> G, number",),
    "select": ("G G T:bool -> G, scalar", "VN VN VN:bool -> VN, scalar"),
    "all any": ("G -> T, bool",),
    "acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh degrees radians": ("G -> G, float",),
    "exp exp2 log log2 sqrt inverseSqrt ceil floor round trunc fract saturate frexp modf": ("G -> G, float",),
    "atan2 pow step": ("G G -> G, float",),
    "fma smoothstep": ("G G G -> G, float",),
    "mix": ("G G G -> G, float", "VN VN T -> VN, float"),
    "ldexp": ("G G:i32 -> G, float",),
    "quantizeToF16 dpdx dpdxCoarse dpdxFine dpdy dpdyCoarse dpdyFine fwidth fwidthCoarse fwidthFine": ("G -> G, f32",),
    "length": ("G -> T, float",),
    "distance": ("G G -> T, float",),
    "dot": ("VN VN -> T, number",),
    "cross": ("V3 V3 -> V3, float",),
    "normalize": ("VN -> VN, float",),
    "reflect": ("VN VN -> VN, float",),
    "refract": ("VN VN T -> VN, float",),
    "faceForward": ("VN VN VN -> VN, float",),
    "determinant": ("MNN -> T, float",),
    "transpose": ("MCR -> MRC, float",),
    "countLeadingZeros countOneBits countTrailingZeros firstLeadingBit firstTrailingBit reverseBits": (
        "G -> G, concrete-integer",
    ),
    "extractBits": ("G T:u32 T:u32 -> G, concrete-integer",),
    "insertBits": ("G G T:u32 T:u32 -> G, concrete-integer",),
    "dot4U8Packed": ("T:u32 T:u32 -> T:u32",),
    "dot4I8Packed": ("T:u32 T:u32 -> T:i32",),
    "pack4x8snorm pack4x8unorm": ("V4:f32 -> T:u32",),
    "pack2x16snorm pack2x16unorm pack2x16float": ("V2:f32 -> T:u32",),
    "pack4xI8 pack4xI8Clamp": ("V4:i32 -> T:u32",),
    "pack4xU8 pack4xU8Clamp": ("V4:u32 -> T:u32",),
    "unpack4x8snorm unpack4x8unorm": ("T:u32 -> V4:f32",),
    "unpack2x16snorm unpack2x16unorm unpack2x16float": ("T:u32 -> V2:f32",),
    "unpack4xI8": ("T:u32 -> V4:i32",),
    "unpack4xU8": ("T:u32 -> V4:u32",),
    "workgroupBarrier storageBarrier textureBarrier subgroupBarrier": ("->",),
    "subgroupElect": ("-> T:bool",),
    "subgroupBallot": ("T:bool -> V4:u32", "-> V4:u32"),  # the second is wgpu's own
    "subgroupAll subgroupAny": ("T -> T, bool",),
    "subgroupAdd subgroupInclusiveAdd subgroupExclusiveAdd subgroupMin subgroupMax": ("G -> G, concrete-number",),
    "subgroupMul subgroupInclusiveMul subgroupExclusiveMul subgroupBroadcastFirst": ("G -> G, concrete-number",),
    "quadSwapX quadSwapY quadSwapDiagonal": ("G -> G, concrete-number",),
    "subgroupAnd subgroupOr subgroupXor": ("G -> G, concrete-integer",),
    "subgroupBroadcast subgroupShuffle quadBroadcast": ("G T:int -> G, concrete-number",),
    "subgroupShuffleXor subgroupShuffleUp subgroupShuffleDown": ("G T:u32 -> G, concrete-number",),
}

_BY_NAME = {name: overloads for names, overloads in OVERLOADS.items() for name in names.split()}
_OVERLOAD = re.compile(r"(?P<parameters>.*)->(?P<result>[^,]*)(?:, (?P<scalars>\S+))?(?: as (?P<operation>\S+))?")
_Sizes = dict[str, int]  # by the letter that stands for each. G is 1 for a scalar.

_ATOMIC_UPDATES = tuple(f"atomic{verb}" for verb in ("Add", "Sub", "Max", "Min", "And", "Or", "Xor", "Exchange"))
COMPARE_EXCHANGE = "atomicCompareExchangeWeak"
# Invocations that load an atomic while others apply one of these are spreading a label or a bound, in any order.
RELAXATIONS = ("atomicMin", "atomicMax", "atomicOr", "atomicAnd", "atomicExchange", COMPARE_EXCHANGE)
BUFFER_VIEWS = ("bufferView", "bufferArrayView")
_FURTHER_ARGUMENTS = {
    **dict.fromkeys(("arrayLength", "bufferLength", "workgroupUniformLoad", "atomicLoad"), 0),
    **dict.fromkeys(("atomicStore", *_ATOMIC_UPDATES, "bufferView"), 1),
    **dict.fromkeys((COMPARE_EXCHANGE, "bufferArrayView"), 2),
}

# How many floats follow the coordinates and any array index, in the functions that take a sampler.
_FLOATS_AFTER_COORDINATES = {
    **dict.fromkeys(("textureSample", "textureGather", "textureSampleBaseClampToEdge"), 0),
    **dict.fromkeys(("textureSampleBias", "textureSampleLevel", "textureGatherCompare"), 1),
    **dict.fromkeys(("textureSampleCompare", "textureSampleCompareLevel"), 1),
    "textureSampleGrad": 2,
}
_COUNTS = ("textureNumLayers", "textureNumLevels", "textureNumSamples")
MEASURES = (*_COUNTS, "textureDimensions")
WGPU_ATOMICS = tuple(f"textureAtomic{verb}" for verb in ("Add", "And", "Max", "Min", "Or", "Xor"))
ON_TEXTURES = {*_FLOATS_AFTER_COORDINATES, *MEASURES, *WGPU_ATOMICS, "textureLoad", "textureStore"}
ON_POINTERS = set(_FURTHER_ARGUMENTS)
FUNCTIONS = {*_BY_NAME, *ON_POINTERS, *ON_TEXTURES, *matrices.FUNCTIONS, "bitcast"} - {"negate"}


class Overload(Struct, frozen=True):
    operation: str
    parameters: tuple[types.Type, ...]
    result: types.Type


def call(span: Span, name: str, template: types.Type | None, arguments: Sequence[Term]) -> Term:
    """Of any of FUNCTIONS, but for those on subgroup matrices."""
    if name == "bitcast":
        return _bitcast(span, template, arguments)
    if name in ON_POINTERS:
        return memory_call(span, name, template, arguments)
    return _texture_call(span, name, arguments) if name in ON_TEXTURES else overloaded_call(span, name, arguments)


def overloaded_call(span: Span, name: str, operands: Sequence[Term]) -> Term:
    overload = overload_for(name, operands)
    converted = list(map(conversions.coerced, operands, overload.parameters))
    return conversions.operation(span, overload.operation, overload.result, converted)


def overload_for(name: str, operands: Sequence[Term]) -> Overload:
    given = tuple([operand.type for operand in operands])
    if overload := _first_fit(name, given, all(map(conversions.is_const_expression, operands))):
        return overload
    if on_matrices := matrices.operator_types(name, given):
        return Overload(name, on_matrices[:-1], on_matrices[-1])
    raise TypingError(f"'{'-' if name == 'negate' else name}' does not take ({', '.join(map(str, given))})")


@lru_cache(4096)
def _first_fit(name: str, taken: tuple[types.Type, ...], may_stay_abstract: bool) -> Overload | None:
    for text in _BY_NAME[name]:
        parts = _OVERLOAD.fullmatch(text)
        assert parts
        patterns, sizes = parts["parameters"].split(), _Sizes()
        shapes_fit = (_has_shape(type_, pattern, sizes) for type_, pattern in zip(taken, patterns, strict=True))
        if len(patterns) != len(taken) or not all(shapes_fit):
            continue
        scalars = [types.scalar_of(type_) or types.I32 for type_ in taken]
        shared = [scalar for scalar, pattern in zip(scalars, patterns, strict=True) if ":" not in pattern]
        if not (chosen := _shared_scalar(shared, parts["scalars"] or "bool", may_stay_abstract)):
            continue
        parameters = [_filled(pattern, sizes, chosen, given) for pattern, given in zip(patterns, scalars, strict=True)]
        wanted = [types.scalar_of(parameter) or types.I32 for parameter in parameters]
        if all(map(conversions.scalar_converts, scalars, wanted)):
            computed_by = "abstract>>" if name == ">>" and chosen.is_abstract else parts["operation"] or name
            return Overload(computed_by, tuple(parameters), _overload_result(name, parts["result"], sizes, chosen))
    return None


def _has_shape(type_: types.Type, pattern: str, sizes: _Sizes) -> bool:
    form = pattern.partition(":")[0]
    match type_, form[0]:
        case types.ScalarType(atomic=False), "T" | "G":
            letters, counts = form.replace("T", "1"), [1]
        case types.VectorType(), "G" | "V":
            letters, counts = form[-1], [type_.count]
        case types.MatrixType(), "M":
            letters, counts = form[1:], [type_.count, type_.element.count]
        case _:
            return False
    wanted = (
        int(letter) if letter.isdigit() else sizes.setdefault(letter, count)
        for letter, count in zip(letters, counts, strict=True)
    )
    return list(wanted) == counts


def _shared_scalar(
    given: list[types.ScalarType], scalar_class: str, may_stay_abstract: bool
) -> types.ScalarType | None:
    for candidate in map(types.ScalarType, _SCALAR_CLASSES[scalar_class].split()):
        if all(conversions.scalar_converts(scalar, candidate) for scalar in given):
            return candidate if may_stay_abstract else types.scalar_of(conversions.concrete_type(candidate))
    return None


def _filled(
    pattern: str, sizes: _Sizes, shared: types.ScalarType, given: types.ScalarType = types.I32
) -> types.DataType:
    form, _, own = pattern.partition(":")
    if own == "int":
        own = "u32" if given == types.U32 else "i32"
    scalar = types.ScalarType(own) if own else shared
    counts = [sizes.get(letter) or int(letter) for letter in (form if form == "G" else form[1:])]
    if counts in ([], [1]):
        return scalar
    vector = types.VectorType(scalar, counts[-1])
    return types.MatrixType(vector, counts[0]) if len(counts) == 2 else vector


def _overload_result(name: str, pattern: str, sizes: _Sizes, shared: types.ScalarType) -> types.Type:
    if not pattern.strip():
        return types.VOID
    result = _filled(pattern.strip(), sizes, shared)
    return conversions.fraction_result(name, result) if name in ("frexp", "modf") else result


def inferred_type(model: types.DataType, arguments: Sequence[Term]) -> types.DataType:
    """For `vec3(...)`, `mat2x2(...)` and `array(...)`. `model` is such a type, of any scalar."""
    if isinstance(model, types.ArrayType):
        if not isinstance(element := conversions.common_type(each.type for each in arguments), types.DataType):
            raise TypingError("the elements of this array have no type in common")
        return types.ArrayType(element, len(arguments))
    least = types.ABSTRACT_FLOAT if isinstance(model, types.MatrixType) else types.ABSTRACT_INT
    scalars = [types.scalar_of(each.type) or each.type for each in arguments]
    scalar = conversions.common_type([least, *scalars]) or conversions.common_type(scalars)
    if not isinstance(scalar, types.ScalarType):
        raise TypingError("these components have no type in common")
    return types.with_scalar(model, scalar)


def construct(span: Span, type_: types.Type, arguments: Sequence[Term]) -> Term:
    if not isinstance(type_, types.DataType) or types.runtime_array(type_):
        raise TypingError(f"a value of {type_} cannot be constructed")
    if not arguments:
        return conversions.folded(span, type_, zero(type_), ())
    if isinstance(type_, types.SubgroupMatrixType):
        return matrices.filled(span, type_, arguments)
    given, scalar = arguments[0].type, types.scalar_of(type_)
    is_alike = scalar and isinstance(given, _CONVERTIBLE) and types.with_scalar(given, scalar) == type_
    if len(arguments) == 1 and is_alike:
        return conversions.operation(span, "convert", type_, arguments)
    wanted = _part_types(type_, [each.type for each in arguments])
    if len(wanted) != len(arguments):
        raise TypingError(f"{type_} cannot be made from ({', '.join(str(each.type) for each in arguments[:16])})")
    return conversions.operation(span, "construct", type_, list(map(conversions.coerced, arguments, wanted)))


def _part_types(type_: types.DataType, given: list[types.Type]) -> Sequence[types.Type]:
    """Empty where the number of parts is wrong."""
    match type_:
        case types.StructType():
            return [member.type for member in type_.members]
        case types.ArrayType() | types.MatrixType() if len(given) == type_.count:
            return [type_.element] * len(given)
        case types.MatrixType(element=column):
            return [column.element] * (type_.count * column.count)
        case types.VectorType():
            counts = [each.count if isinstance(each, types.VectorType) else 1 for each in given]
            parts = [types.VectorType(type_.element, count) if count > 1 else type_.element for count in counts]
            return parts if sum(counts) in (1, type_.count) else []
    return []


def _bitcast(span: Span, target: types.Type | None, arguments: Sequence[Term]) -> Term:
    if len(arguments) != 1 or not isinstance(target, types.ScalarType | types.VectorType):
        raise TypingError("'bitcast' takes one value, and a scalar or vector type between < and >")
    source = conversions.concrete(arguments[0])
    if not isinstance(source.type, types.ScalarType | types.VectorType) or source.type.size != target.size:
        raise TypingError(f"{source.type} and {target} differ in size")
    if "bool" in f"{source.type}{target}":
        raise TypingError("a bool has no bits to cast")
    return conversions.operation(span, "bitcast", target, [source])


def memory_call(span: Span, name: str, template: types.Type | None, arguments: Sequence[Term]) -> Term:
    view = arguments[0].type if len(arguments) == 1 + _FURTHER_ARGUMENTS[name] else None
    if not (isinstance(view, types.MemoryView) and view.is_pointer):
        raise TypingError(f"'{name}' takes a pointer and {_FURTHER_ARGUMENTS[name]} more arguments")
    store, rest = view.store, list(arguments[1:])
    result: types.Type
    if name.endswith("Length"):
        if not isinstance(store, types.ArrayType):
            raise TypingError(f"'{name}' does not take a pointer to {store}")
        result = types.U32
    elif name in BUFFER_VIEWS:
        if not isinstance(template, types.DataType):
            raise TypingError(f"'{name}' needs a type between < and >")
        result, rest = replace(view, store=template), list(map(conversions.concrete, rest))
    elif name == "workgroupUniformLoad":
        result = replace(store, atomic=False) if isinstance(store, types.ScalarType) else store
    elif isinstance(store, types.ScalarType) and store.atomic:
        plain = types.ScalarType(store.name)
        exchanged = conversions.result_struct("__atomic_compare_exchange_result", old_value=plain, exchanged=types.BOOL)
        result = types.VOID if name == "atomicStore" else exchanged if name == COMPARE_EXCHANGE else plain
        rest = [conversions.coerced(argument, plain) for argument in rest]
    else:
        raise TypingError(f"'{name}' takes a pointer to an atomic, not to {store}")
    return Operation(span.start, span.end, result, (arguments[0], *rest), name)


def texture_of(call: Operation) -> Term:
    return next(each for each in call.operands if isinstance(each.type, types.HandleType))


def _texture_call(span: Span, name: str, arguments: Sequence[Term]) -> Term:
    """Which overloads exist is left to the compilers."""
    # textureGather may start with a component.
    at = int(len(arguments) > 1 and not isinstance(arguments[0].type, types.HandleType))
    if not arguments or not isinstance(texture := arguments[at].type, types.HandleType):
        raise TypingError(f"'{name}' takes a texture")
    scalars = dict.fromkeys(_float_positions(name, texture, at + 2), types.F32)
    if name == "textureStore" or name in WGPU_ATOMICS:
        scalars[len(arguments) - 1] = texture.texel
    operands = [
        conversions.coerced(each, types.with_scalar(each.type, scalars[position]))
        if position in scalars and isinstance(each.type, types.DataType)
        else conversions.concrete(each)
        for position, each in enumerate(arguments)
    ]
    return Operation(span.start, span.end, _texture_result(name, texture), tuple(operands), name)


def _float_positions(name: str, texture: types.HandleType, coordinates: int) -> list[int]:
    if name not in _FLOATS_AFTER_COORDINATES:
        return []
    has_whole_level = name == "textureSampleLevel" and texture.is_depth
    first = coordinates + 1 + texture.is_array
    return [coordinates, *range(first, first + _FLOATS_AFTER_COORDINATES[name] - has_whole_level)]


def _texture_result(name: str, texture: types.HandleType) -> types.Type:
    if name == "textureStore" or name in WGPU_ATOMICS:
        return types.VOID
    if name in _COUNTS or (name == "textureDimensions" and (texture.dimensions == 1 or texture.name == "texel_buffer")):
        return types.U32
    if name == "textureDimensions":
        return types.VectorType(types.U32, texture.dimensions)
    return types.F32 if texture.is_depth and "Gather" not in name else types.VectorType(texture.texel, 4)
