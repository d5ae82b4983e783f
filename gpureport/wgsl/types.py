"""WGSL's types and their memory layout (the spec's "Alignment and Size")."""

from functools import cached_property, lru_cache
from typing import Literal

from msgspec import Struct

from gpureport.records import replace

SCALAR_BYTES = {"bool": 4, "f16": 2, "f32": 4, "f64": 8, "i32": 4, "u32": 4, "i64": 8, "u64": 8}
MATRIX_ROLES = {"A": "left", "B": "right", "C": "result"}  # wgpu's names, and Chromium's
MATRIX_LANES = 8  # the least subgroup of a GPU with matrices
Space = Literal["function", "private", "workgroup", "storage", "uniform", "immediate", "handle"]


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class ScalarType(Struct, frozen=True):
    name: str
    atomic: bool = False

    @property
    def size(self) -> int:
        return SCALAR_BYTES.get(self.name) or (1 if self.name in ("i8", "u8") else 8)

    @property
    def align(self) -> int:
        return self.size

    @property
    def is_abstract(self) -> bool:
        return self.name.startswith("abstract")

    def __str__(self) -> str:
        return f"atomic<{self.name}>" if self.atomic else self.name


BOOL, F16, F32, I32, U32 = map(ScalarType, ("bool", "f16", "f32", "i32", "u32"))
ABSTRACT_INT, ABSTRACT_FLOAT = ScalarType("abstract-int"), ScalarType("abstract-float")


class VectorType(Struct, frozen=True):
    element: ScalarType
    count: int

    @property
    def stride(self) -> int:
        return self.element.size

    @property
    def size(self) -> int:
        return self.count * self.stride

    @property
    def align(self) -> int:
        return (2 if self.count == 2 else 4) * self.stride

    def __str__(self) -> str:
        return f"vec{self.count}<{self.element}>"


class MatrixType(Struct, frozen=True):
    element: VectorType  # a column
    count: int

    @property
    def stride(self) -> int:
        return self.element.align

    @property
    def size(self) -> int:
        return self.count * self.stride

    @property
    def align(self) -> int:
        return self.element.align

    def __str__(self) -> str:
        return f"mat{self.count}x{self.element.count}<{self.element.element}>"


class SubgroupMatrixType(Struct, frozen=True):
    """A subgroup holds it together. One invocation's value is a fragment, which is laid out as an array would be."""

    element: ScalarType  # which may be i8 or u8, as nothing else can
    role: str
    rows: int
    columns: int
    is_cooperative: bool = False  # wgpu's, and not Chromium's

    @property
    def count(self) -> int:
        return -(-self.rows * self.columns // MATRIX_LANES)

    @property
    def stride(self) -> int:
        return self.element.size

    @property
    def size(self) -> int:
        return self.count * self.stride

    @property
    def align(self) -> int:
        return self.stride

    def __str__(self) -> str:
        if not self.is_cooperative:
            return f"subgroup_matrix_{self.role}<{self.element}, {self.columns}, {self.rows}>"
        letter = next(letter for letter, role in MATRIX_ROLES.items() if role == self.role)
        return f"coop_mat{self.columns}x{self.rows}<{self.element}, {letter}>"


class ArrayType(Struct, frozen=True, dict=True):
    element: "DataType"
    count: int | None  # None where the length is set at run time

    @cached_property
    def stride(self) -> int:
        return round_up(self.element.size, self.element.align)

    @cached_property
    def size(self) -> int:
        """A runtime-sized array counts as one element, its least binding size."""
        return (self.count or 1) * self.stride

    @cached_property
    def align(self) -> int:
        return self.element.align

    def __str__(self) -> str:
        return f"array<{self.element}>" if self.count is None else f"array<{self.element}, {self.count}>"


class Member(Struct, frozen=True):
    name: str
    type: "DataType"
    offset: int


class StructType(Struct, frozen=True, eq=False, dict=True):
    name: str
    members: tuple[Member, ...]
    size: int
    align: int

    @cached_property
    def positions(self) -> dict[str, int]:
        return {member.name: position for position, member in enumerate(self.members)}

    def __str__(self) -> str:
        return self.name


DataType = ScalarType | VectorType | MatrixType | SubgroupMatrixType | ArrayType | StructType
IndexableType = VectorType | MatrixType | ArrayType


class HandleType(Struct, frozen=True):
    """A texture, a sampler, or an array of those."""

    name: str
    texel: ScalarType = F32  # what a load gives four of
    format: str = ""
    element: "HandleType | None" = None  # of a binding_array
    access: str = ""  # of a storage texture

    @property
    def is_texture(self) -> bool:
        return self.name.startswith("texture")

    @property
    def is_sampler(self) -> bool:
        return self.name.startswith("sampler")

    @property
    def is_depth(self) -> bool:
        return "depth" in self.name

    @property
    def is_multisampled(self) -> bool:
        return "multisampled" in self.name

    @property
    def is_cube(self) -> bool:
        return "cube" in self.name

    @property
    def is_array(self) -> bool:
        return self.name.endswith("_array")

    @property
    def dimensions(self) -> int:
        """Of one layer or face."""
        return 1 if "1d" in self.name else 3 if "3d" in self.name else 2

    def __str__(self) -> str:
        return self.name


class MemoryView(Struct, frozen=True):
    """A reference, or a pointer."""

    space: Space
    store: DataType
    writable: bool
    is_pointer: bool = False

    def __str__(self) -> str:
        access = ", read_write" if self.space == "storage" and self.writable else ""
        return f"{'ptr' if self.is_pointer else 'ref'}<{self.space}, {self.store}{access}>"


class NoType(Struct, frozen=True):
    """Of a call that returns nothing, or of an expression with an error."""

    name: str

    def __str__(self) -> str:
        return self.name


VOID, UNKNOWN_TYPE = NoType("nothing"), NoType("an unknown type")
Type = DataType | HandleType | MemoryView | NoType


def struct_of(name: str, fields: list[tuple[str, DataType, int | None, int | None]]) -> StructType:
    """Each field has its name, its type, and any @align and @size."""
    members, end, widest = [], 0, 1
    for field, type_, align, size in fields:
        members.append(Member(field, type_, round_up(end, align or type_.align)))
        end = members[-1].offset + (size or type_.size)
        widest = max(widest, align or type_.align)
    return StructType(name, tuple(members), round_up(end, widest), widest)


@lru_cache(4096)
def runtime_array(type_: DataType) -> Member | None:
    """The runtime-sized array that a type ends in. Its name is empty where the type is that array."""
    last = type_.members[-1] if isinstance(type_, StructType) else Member("", type_, 0)
    return last if isinstance(last.type, ArrayType) and last.type.count is None else None


@lru_cache(4096)
def scalars_in(type_: DataType) -> frozenset[ScalarType]:
    if isinstance(type_, StructType):
        return frozenset().union(*[scalars_in(member.type) for member in type_.members])
    return frozenset([type_]) if isinstance(type_, ScalarType) else scalars_in(type_.element)


@lru_cache(4096)
def nesting_of(type_: DataType) -> int:
    if isinstance(type_, StructType):
        return 1 + max([nesting_of(member.type) for member in type_.members])
    return 0 if isinstance(type_, ScalarType) else 1 + nesting_of(type_.element)


@lru_cache(4096)
def fields_in(type_: DataType) -> int:
    """How many members that are no structs it has in all. Those of an array's element count once."""
    if isinstance(type_, StructType):
        return sum([fields_in(member.type) for member in type_.members])
    return fields_in(type_.element) if isinstance(type_, ArrayType) else 1


@lru_cache(4096)
def holds_subgroup_matrix(type_: DataType) -> bool:
    if isinstance(type_, StructType):
        return any(holds_subgroup_matrix(member.type) for member in type_.members)
    return (
        holds_subgroup_matrix(type_.element) if isinstance(type_, ArrayType) else isinstance(type_, SubgroupMatrixType)
    )


def without_arrays(type_: DataType) -> DataType:
    """The innermost element of an array, and any other type itself."""
    while isinstance(type_, ArrayType):
        type_ = type_.element
    return type_


def scalar_of(type_: Type) -> ScalarType | None:
    """The one scalar type that it is made of, where it holds no struct."""
    while isinstance(type_, IndexableType):
        type_ = type_.element
    return type_ if isinstance(type_, ScalarType) else None


def with_scalar(type_: DataType, scalar: ScalarType) -> DataType:
    """The same shape, of another scalar type."""
    if isinstance(type_, IndexableType):
        return replace(type_, element=with_scalar(type_.element, scalar))  # type: ignore[arg-type]
    return scalar if isinstance(type_, ScalarType) else type_
