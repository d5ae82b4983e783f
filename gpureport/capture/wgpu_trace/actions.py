"""What gpureport needs of a trace's actions and commands, as wgpu 0.20 and wgpu 28 to 30 write them.

They follow `Action` in wgpu-core's device/trace, and the enums in its `command`.
"""

from typing import Annotated, Any, Literal, TypeVar, get_args

from msgspec import Meta, Struct, ValidationError, convert, field

from gpureport.capture.wgpu_trace.ron import TraceError
from gpureport.recording.records import Side, Three, Whole

T = TypeVar("T")
Name = str  # of an object: an id, or from wgpu 28 on its address, which a later object may get too
Flags = str | int
Word = Annotated[int, Meta(ge=0, lt=1 << 32)]
READABLE = "gpureport reads the traces of wgpu 0.20 and 28 to 30"
RENAMED_FIELDS = {
    "base": "pass",
    "bind_group_id": "bind_group",
    "buffer_id": "buffer",
    "count_buffer_id": "count_buffer",
    "parent_id": "parent",
    "push_constant_data": "immediates_data",
    "target_colors": "color_attachments",
    "target_depth_stencil": "depth_stencil_attachment",
}
_RENAMED_KINDS = {
    "CreateGeneralRenderPipeline": "CreateRenderPipeline",
    "CreateTextureError": "CreateTexture",
    "DispatchWorkgroups": "Dispatch",
    "DispatchWorkgroupsIndirect": "DispatchIndirect",
    "SetPushConstant": "SetImmediate",
    # In wgpu 30 `Destroy` comes to mean what `Free` did. That version says itself which submits it refused.
    "DestroyBuffer": "DropBuffer",
    "DestroyTexture": "DropTexture",
}
# The starts of those that change no buffer or texture.
_WITHOUT_EFFECT = (
    *("Drop", "Destroy", "FreeExternal", "FreeBlas", "FreeTlas", "DiscardSurface", "ReleaseSurface"),
    *("CreatePipelineLayout", "CreatePipelineCache", "CreateQuerySet", "CreateExternal", "CreateBlas", "CreateTlas"),
    *("PushDebug", "PopDebug", "InsertDebug", "WriteTimestamp", "BeginPipelineStat", "EndPipelineStat"),
    *("GetComputePipeline", "GetRenderPipeline", "TransitionResources", "BuildAcceleration"),
)


class Node(Struct, frozen=True, kw_only=True):
    line: int


class Described(Node, frozen=True, kw_only=True):
    """Its line is that of its label."""

    label: str | None = None


class Extent(Struct, frozen=True):
    width: Side
    height: Side
    depth: Side = field(name="depthOrArrayLayers")

    @property
    def sides(self) -> Three:
        return self.width, self.height, self.depth


class Origin(Struct, frozen=True):
    x: Whole
    y: Whole
    z: Whole


class Texels(Struct, frozen=True):
    texture: Name
    mip_level: Word
    origin: Origin
    aspect: str


class Layout(Struct, frozen=True):
    offset: Whole
    bytes_per_row: Whole | None
    rows_per_image: Whole | None


class Rows(Struct, frozen=True):
    buffer: Name
    layout: Layout


class Subresources(Struct, frozen=True, rename="camel"):
    aspect: str
    base_mip_level: Side
    mip_level_count: Side | None
    base_array_layer: Side
    array_layer_count: Side | None


class File(Struct, frozen=True):
    """From wgpu 29 on. Before, it is only the name."""

    name: str = field(name="0")


class Pass(Described, frozen=True):
    commands: list[Any]
    dynamic_offsets: tuple[Word, ...]
    immediates_data: tuple[Word, ...] = ()


# Objects.


class DeviceDescriptor(Struct, frozen=True):
    required_limits: dict[str, Any]
    memory_hints: Any = None  # from wgpu 22 on


class Init(Node, frozen=True):
    desc: DeviceDescriptor


class BufferDescriptor(Described, frozen=True):
    size: Whole
    usage: Flags
    mapped_at_creation: bool = False  # wgpu 28 and earlier add COPY_DST in place of this


class CreateBuffer(Node, frozen=True):
    id: Name = field(name="0")
    desc: BufferDescriptor = field(name="1")


class TextureDescriptor(Described, frozen=True):
    size: Extent
    mip_level_count: Annotated[int, Meta(ge=0, le=64)]
    sample_count: Side
    dimension: Literal["1d", "2d", "3d"]
    format: str
    usage: Flags


class CreateTexture(Node, frozen=True):
    id: Name = field(name="0")
    desc: TextureDescriptor = field(name="1")


class SurfaceConfiguration(Struct, frozen=True):
    usage: Flags
    format: str
    width: Side
    height: Side


class ConfigureSurface(Node, frozen=True):
    id: Name = field(name="0")
    desc: SurfaceConfiguration = field(name="1")


class GetSurfaceTexture(Node, frozen=True):
    id: Name
    parent: Name


class Present(Node, frozen=True):
    pass


class ViewDescriptor(Described, frozen=True):
    format: str | None
    dimension: str | None
    range: Subresources


class CreateTextureView(Node, frozen=True):
    id: Name
    parent: Name
    desc: ViewDescriptor


class SamplerDescriptor(Struct, frozen=True):
    address_modes: tuple[str, str, str]
    mag_filter: str
    min_filter: str
    mipmap_filter: str
    lod_min_clamp: float
    lod_max_clamp: float
    compare: str | None
    anisotropy_clamp: int


class CreateSampler(Node, frozen=True):
    id: Name = field(name="0")
    desc: SamplerDescriptor = field(name="1")


class BindingType(Struct, frozen=True):
    has_dynamic_offset: bool = False
    ty: Any = None  # of a buffer: `Uniform`, or `Storage` with `read_only`
    access: str = ""  # of a storage texture

    @property
    def is_writable(self) -> bool:
        return not self.ty.get("read_only") if isinstance(self.ty, dict) else self.access not in ("", "read-only")


class LayoutEntry(Struct, frozen=True):
    binding: Whole
    ty: BindingType | str


class LayoutDescriptor(Struct, frozen=True):
    entries: list[LayoutEntry]


class CreateBindGroupLayout(Node, frozen=True):
    id: Name = field(name="0")
    desc: LayoutDescriptor = field(name="1")


class BufferBinding(Struct, frozen=True):
    buffer: Name
    offset: Whole
    size: Whole | None


class Resource(Struct, frozen=True):
    kind: str
    value: BufferBinding | Name | list[Any] = field(name="0")


class GroupEntry(Struct, frozen=True):
    binding: Whole
    resource: Resource


class GroupDescriptor(Struct, frozen=True):
    layout: Name
    entries: list[GroupEntry]


class CreateBindGroup(Node, frozen=True):
    id: Name = field(name="0")
    desc: GroupDescriptor = field(name="1")


class CreateShaderModule(Node, frozen=True):
    id: Name
    desc: Described
    data: File | str


class CreateShaderModulePassthrough(Described, frozen=True):
    id: Name


class Stage(Struct, frozen=True):
    module: Name
    entry_point: str | None
    constants: dict[str, float] = {}
    zero_initialize_workgroup_memory: bool = True


class ComputeDescriptor(Described, frozen=True):
    layout: Name | None
    stage: Stage


class CreateComputePipeline(Node, frozen=True):
    id: Name | None  # None if it was refused
    desc: ComputeDescriptor


class Fragment(Struct, frozen=True):
    stage: Stage


class RenderDescriptor(Struct, frozen=True):
    layout: Name | None
    fragment: Fragment | None


class CreateRenderPipeline(Node, frozen=True):
    id: Name | None
    desc: RenderDescriptor


class CreateRenderBundle(Node, frozen=True):
    id: Name
    base: Pass = field(name="pass")


class DropBuffer(Node, frozen=True):
    """The program let go of it. A bind group or a command buffer may still use it."""

    id: Name = field(name="0")


class DropTexture(DropBuffer, frozen=True):
    pass


class FreeBuffer(DropBuffer, frozen=True):
    """WebGPU's `destroy`."""


class FreeTexture(FreeBuffer, frozen=True):
    pass


# The queue.


class Range(Struct, frozen=True):
    start: Whole
    end: Whole


class WriteBuffer(Node, frozen=True):
    id: Name
    data: File | str
    queued: bool  # also for a buffer that was mapped at its creation
    range: Range | None = None  # up to wgpu 28
    offset: Whole | None = None
    size: Whole | None = None


class WriteTexture(Node, frozen=True):
    to: Texels
    data: File | str
    layout: Layout
    size: Extent


class Submit(Node, frozen=True):
    """One command buffer. Those of one call have the same index."""

    index: Whole = field(name="0")
    commands: list[Any] = field(name="1")


class FailedCommands(Node, frozen=True):
    commands: list[Any] | None
    failed_at_submit: Whole | None
    error: str


# Commands.


class CopyBufferToBuffer(Node, frozen=True):
    src: Name
    src_offset: Whole
    dst: Name
    dst_offset: Whole
    size: Whole | None


class CopyBufferToTexture(Node, frozen=True):
    src: Rows
    dst: Texels
    size: Extent


class CopyTextureToBuffer(Node, frozen=True):
    src: Texels
    dst: Rows
    size: Extent


class CopyTextureToTexture(Node, frozen=True):
    src: Texels
    dst: Texels
    size: Extent


class ClearBuffer(Node, frozen=True):
    dst: Name
    offset: Whole
    size: Whole | None


class ClearTexture(Node, frozen=True):
    dst: Name
    subresource_range: Subresources


class ResolveQuerySet(Node, frozen=True):
    destination: Name


class RunComputePass(Node, frozen=True):
    base: Pass = field(name="pass")


class Attachment(Struct, frozen=True):
    view: Name
    resolve_target: Name | None = None


class RunRenderPass(Node, frozen=True):
    base: Pass = field(name="pass")
    color_attachments: list[Attachment | None]
    depth_stencil_attachment: Attachment | None


class SetPipeline(Node, frozen=True):
    id: Name = field(name="0")


class SetBindGroup(Node, frozen=True):
    index: Annotated[int, Meta(ge=0, le=64)]
    num_dynamic_offsets: Whole
    bind_group: Name | None


class SetImmediate(Node, frozen=True):
    offset: Side
    size_bytes: Side = 0
    values_offset: Whole = 0  # in its pass's words
    data: tuple[Word, ...] | None = None  # in place of those two, in wgpu 30


class Dispatch(Node, frozen=True):
    groups: tuple[Word, Word, Word] = field(name="0")


class DispatchIndirect(Node, frozen=True):
    buffer: Name
    offset: Whole


class RenderCommand(Struct, frozen=True):
    """Any of them, with only the objects that it names."""

    kind: str
    first: Any = field(name="0", default=None)
    bind_group: Name | None = None
    buffer: Name | None = None
    count_buffer: Name | None = None


Creation = (
    (CreateBuffer | CreateTexture | ConfigureSurface | GetSurfaceTexture | CreateTextureView | CreateSampler)
    | (CreateBindGroupLayout | CreateBindGroup | CreateShaderModule | CreateShaderModulePassthrough)
    | (CreateComputePipeline | CreateRenderPipeline | CreateRenderBundle)
)
Action = (Init | Creation | Present | WriteBuffer | WriteTexture | Submit | FailedCommands) | (
    DropBuffer | DropTexture | FreeBuffer | FreeTexture
)
Command = (CopyBufferToBuffer | CopyBufferToTexture | CopyTextureToBuffer | CopyTextureToTexture) | (
    ClearBuffer | ClearTexture | ResolveQuerySet | RunComputePass | RunRenderPass
)
ComputeCommand = SetPipeline | SetBindGroup | SetImmediate | Dispatch | DispatchIndirect
ACTIONS, COMMANDS, COMPUTE_COMMANDS = (
    {each.__name__: each for each in get_args(union)} for union in (Action, Command, ComputeCommand)
)


def kind_of(item: Any) -> str:
    return str(item["kind"] if isinstance(item, dict) and "kind" in item else item)


def typed(item: Any, kinds: dict[str, type[Node]]) -> Node | None:
    """None for one that has no effect. One that is not known may have any, so that is an error."""
    kind = kind_of(item)
    if type_ := kinds.get(_RENAMED_KINDS.get(kind, kind)):
        return typed_as(item, type_)
    if kind.startswith(_WITHOUT_EFFECT):
        return None
    raise TraceError(f"{kind[:40]!r} is not known here; {READABLE}", _line_of(item))


def typed_as(item: Any, type_: type[T]) -> T:
    try:
        return convert(item, type_)
    except ValidationError as error:
        raise TraceError(f"this {kind_of(item)[:40]} has another form ({error}); {READABLE}", _line_of(item)) from None


def _line_of(item: Any) -> int:
    return item["line"] if isinstance(item, dict) and isinstance(item.get("line"), int) else 0
