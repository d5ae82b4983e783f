"""Types Chromium's subgroup matrices and wgpu's cooperative matrices, which become the same operations.

Chromium has two forms of load and store. The older takes `col_major` as an argument, and the newer as a template.
"""

import re
from collections.abc import Sequence

import numpy as np

from gpureport.records import replace
from gpureport.wgsl import types
from gpureport.wgsl.semantics import conversions
from gpureport.wgsl.semantics.conversions import TypingError
from gpureport.wgsl.semantics.tree import Alias, Constant, Index, Operation, Term, Tile
from gpureport.wgsl.source import Span
from gpureport.wgsl.types import SubgroupMatrixType as Matrix

CHROMIUM_EXTENSION, WGPU_EXTENSION = "chromium_experimental_subgroup_matrix", "wgpu_cooperative_matrix"
EXTENSIONS = (CHROMIUM_EXTENSION, WGPU_EXTENSION)

# The names of the operations in the typed tree. A load's operand is a Tile, and a store has its value after that.
LOAD, STORE, FILL = "subgroupMatrixLoad", "subgroupMatrixStore", "subgroupMatrixFill"
MULTIPLY, ACCUMULATE = "subgroupMatrixMultiply", "subgroupMatrixMultiplyAccumulate"
WITH_SCALAR = {"subgroupMatrixScalarAdd": "+", "subgroupMatrixScalarSubtract": "-", "subgroupMatrixScalarMultiply": "*"}
OPERATIONS = (LOAD, STORE, FILL, MULTIPLY, ACCUMULATE, *WITH_SCALAR)
FUNCTIONS = {*OPERATIONS, "coopLoad", "coopLoadT", "coopStore", "coopStoreT", "coopMultiplyAdd"} - {FILL}

TYPE_NAME = re.compile(r"subgroup_matrix_(?P<role>left|right|result)|coop_mat(?P<side>8|16)x(?P=side)")
MAJORNESS = ("row_major", "col_major")
BYTE_TYPES = ("i8", "u8")
_MOST_ON_A_SIDE = 256  # GPUs have up to 64
_RESULTS_OF = {
    "f16": ("f16", "f32"),
    "f32": ("f32",),
    **dict.fromkeys(("i32", "u32"), ("i32", "u32")),
    **dict.fromkeys(BYTE_TYPES, ("i32", "u32", *BYTE_TYPES)),
}

Template = Sequence[types.Type | str]  # a string is one of MAJORNESS


def subgroup_matrix(role: str, component: types.Type, columns: int, rows: int) -> Matrix:
    if not isinstance(component, types.ScalarType) or str(component) not in _RESULTS_OF:
        raise TypingError(f"a subgroup matrix cannot hold {component}")
    if not (min(columns, rows) > 0 and max(columns, rows) <= _MOST_ON_A_SIDE):
        raise TypingError(f"a subgroup matrix has from 1 to {_MOST_ON_A_SIDE} rows and columns")
    return Matrix(component, role, rows, columns)


def cooperative_matrix(side: int, component: types.Type, letter: str) -> Matrix:
    if component not in (types.F16, types.F32) or letter not in types.MATRIX_ROLES:
        raise TypingError("a cooperative matrix takes f16 or f32, and then A, B or C, between < and >")
    return replace(subgroup_matrix(types.MATRIX_ROLES[letter], component, side, side), is_cooperative=True)


def filled(span: Span, matrix: Matrix, arguments: Sequence[Term]) -> Term:
    if matrix.is_cooperative or len(arguments) != 1:
        raise TypingError(f"{matrix} cannot be made from ({_listed(arguments)})")
    return _operation(span, FILL, matrix, conversions.coerced(arguments[0], _shader_scalar(matrix)))


def operator_types(name: str, given: Sequence[types.Type]) -> tuple[types.Type, ...] | None:
    """Of the operands and the result. wgpu's matrices can be added, subtracted and scaled."""
    matrix = next((each for each in given if isinstance(each, Matrix) and each.is_cooperative), None)
    if not matrix or len(given) != 2:
        return None
    if name in ("+", "-") and given[0] == given[1]:
        return matrix, matrix, matrix
    if name == "*" and any(conversions.converts(each, matrix.element) for each in given):
        return *(matrix if each == matrix else matrix.element for each in given), matrix
    return None


def call(span: Span, name: str, template: Template, arguments: Sequence[Term]) -> Term:
    """Of any of FUNCTIONS."""
    is_cooperative = name.startswith("coop")
    given = [*template, *(each.type for each in arguments)]
    if all(each.is_cooperative == is_cooperative for each in given if isinstance(each, Matrix)):
        typed = _cooperative_call if is_cooperative else _subgroup_call
        if term := typed(span, name, template, arguments):
            return term
    between = f"<{', '.join(map(str, template))}>" if template else ""
    raise TypingError(f"'{name}{between}' does not take ({_listed(arguments)})")


def _subgroup_call(span: Span, name: str, template: Template, arguments: Sequence[Term]) -> Term | None:
    match name, template, arguments:
        case "subgroupMatrixLoad", [Matrix() as matrix, str(order)], [pointer, offset, stride]:
            return _load(matrix, _tile(span, matrix, _array(pointer), offset, stride, order == "col_major"))
        case "subgroupMatrixLoad", [Matrix() as matrix], [pointer, offset, Constant(type=types.BOOL) as flag, stride]:
            return _load(matrix, _older_tile(span, matrix, pointer, offset, stride, flag))
        case "subgroupMatrixStore", [str(order)], [pointer, offset, Term(type=Matrix() as matrix) as value, stride]:
            return _store(_tile(span, matrix, _array(pointer), offset, stride, order == "col_major"), value)
        case "subgroupMatrixStore", [], [pointer, offset, value, Constant(type=types.BOOL) as flag, stride]:
            if isinstance(value.type, Matrix):
                return _store(_older_tile(span, value.type, pointer, offset, stride, flag), value)
        case "subgroupMatrixMultiply", [types.ScalarType() as component], [left, right]:
            product = _product(left.type, right.type, component)
            return _operation(span, name, product, left, right) if product else None
        case "subgroupMatrixMultiplyAccumulate", [], [left, right, total]:
            return _accumulated(span, left, right, total)
        case _, [], [Term(type=Matrix() as matrix) as value, scalar] if name in WITH_SCALAR:
            return _operation(span, name, matrix, value, conversions.coerced(scalar, _shader_scalar(matrix)))
    return None


def _cooperative_call(span: Span, name: str, template: Template, arguments: Sequence[Term]) -> Term | None:
    is_by_column = not name.endswith("T")
    match name.removesuffix("T"), template, arguments:
        case "coopLoad", [Matrix() as matrix], [pointer, *stride] if len(stride) < 2:
            return _load(matrix, _cooperative_tile(span, matrix, pointer, stride, is_by_column))
        case "coopStore", [], [Term(type=Matrix() as matrix) as value, pointer, *stride] if len(stride) < 2:
            return _store(_cooperative_tile(span, matrix, pointer, stride, is_by_column), value)
        case "coopMultiplyAdd", [], [left, right, total]:
            return _accumulated(span, left, right, total)
    return None


def _product(left: types.Type, right: types.Type, component: types.ScalarType) -> Matrix | None:
    if not (isinstance(left, Matrix) and isinstance(right, Matrix) and (left.role, right.role) == ("left", "right")):
        return None
    fits = left.columns == right.rows and left.element == right.element
    is_supported = str(component) in _RESULTS_OF[left.element.name]
    return replace(left, element=component, role="result", columns=right.columns) if fits and is_supported else None


def _accumulated(span: Span, left: Term, right: Term, total: Term) -> Term | None:
    if isinstance(total.type, Matrix) and _product(left.type, right.type, total.type.element) == total.type:
        return _operation(span, ACCUMULATE, total.type, left, right, total)
    return None


def _load(matrix: Matrix, tile: Tile) -> Term:
    return _operation(tile, LOAD, matrix, tile)


def _store(tile: Tile, value: Term) -> Term:
    if not (isinstance(tile.type, types.MemoryView) and tile.type.writable):
        raise TypingError(f"a matrix cannot be stored through {tile.operands[0].type}")
    return _operation(tile, STORE, types.VOID, tile, value)


def _array(pointer: Term) -> Term:
    """The reference to it."""
    match pointer:
        case Alias(type=types.MemoryView(store=types.ArrayType(), is_pointer=True)):
            return pointer.operands[0]
        case Term(type=types.MemoryView(store=types.ArrayType(), is_pointer=True) as view):
            return Alias(pointer.start, pointer.end, replace(view, is_pointer=False), (pointer,))
    raise TypingError(f"expected a pointer to an array, and this is {pointer.type}")


def _older_tile(span: Span, matrix: Matrix, pointer: Term, offset: Term, stride: Term, flag: Constant) -> Tile:
    """It counts components, of which a word holds four if they are bytes."""
    tile = _tile(span, matrix, _array(pointer), offset, stride, bool(flag.value[0]))
    return replace(tile, unit=matrix.element.size) if matrix.element.name in BYTE_TYPES else tile


def _cooperative_tile(span: Span, matrix: Matrix, pointer: Term, stride: Sequence[Term], is_by_column: bool) -> Tile:
    """Its pointer is to the first element, and without a stride its lines follow each other."""

    def implied(number: int) -> Constant:
        return conversions.folded(span, types.U32, np.array([number], np.uint32), ())

    base, offset = pointer, implied(0)
    match pointer:
        case Alias(operands=[Index(operands=[Term(type=types.MemoryView(store=types.ArrayType())), _]) as element]):
            base, offset = element.operands  # type: ignore[assignment]
        case Term(type=types.MemoryView(store=types.ScalarType() | types.VectorType(), is_pointer=True)):
            pass
        case _:
            raise TypingError(f"expected a pointer to an element of an array, and this is {pointer.type}")
    return _tile(span, matrix, base, offset, stride[0] if stride else implied(matrix.rows), is_by_column)


def _tile(span: Span, matrix: Matrix, base: Term, offset: Term, stride: Term, is_by_column: bool) -> Tile:
    view = base.type
    assert isinstance(view, types.MemoryView)
    element = view.store.element if isinstance(view.store, types.ArrayType) else view.store
    scalar = element.element if isinstance(element, types.VectorType) else element
    is_number = isinstance(scalar, types.ScalarType) and not scalar.atomic and scalar != types.BOOL
    line_bytes = (matrix.rows if is_by_column else matrix.columns) * matrix.element.size
    if view.space not in ("storage", "workgroup") or not is_number or line_bytes % scalar.size:
        raise TypingError(f"{matrix} cannot lie in {view.space} memory that holds {element}")
    line = types.MemoryView(view.space, types.ArrayType(scalar, line_bytes // scalar.size), view.writable)
    unit = types.round_up(element.size, element.align)
    return Tile(span.start, span.end, line, (base, _whole(offset), _whole(stride)), matrix, is_by_column, unit)


def _whole(number: Term) -> Term:
    return number if number.type == types.I32 else conversions.coerced(number, types.U32)


def _shader_scalar(matrix: Matrix) -> types.ScalarType:
    return {"i8": types.I32, "u8": types.U32}.get(matrix.element.name, matrix.element)


def _operation(span: Span, name: str, result: types.Type, *operands: Term) -> Operation:
    return Operation(span.start, span.end, result, operands, name)


def _listed(arguments: Sequence[Term]) -> str:
    return ", ".join(str(each.type) for each in arguments[:16])
