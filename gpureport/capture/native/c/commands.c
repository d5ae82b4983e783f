// Command encoders, and their commands other than passes.
#include "work.h"

void empty_encoder(Encoder *encoder) {
    drop_snapshots(encoder);
    List *lists[] = {&encoder->pipelines, &encoder->groups, &encoder->counts, &encoder->sources, &encoder->targets};
    for (size_t i = 0; i < sizeof lists / sizeof(List *); i++) free_list(lists[i]);
    encoder->has_commands = false;
    encoder->dispatches = 0;
    let_go_of_held(encoder);
}

static void drop_encoder(Object *encoder) { empty_encoder((Encoder *)encoder); }

Encoder *new_encoder(Device *device, WGPUCommandEncoder handle) {
    Encoder *encoder = track(ENCODER, handle, sizeof *encoder);
    encoder->object.on_drop = drop_encoder;
    encoder->device = device;
    return encoder;
}

Encoder *encoder_of(WGPUCommandEncoder handle) {
    Encoder *encoder = find(ENCODER, handle);
    if (!encoder) put_trouble("the program used an encoder that is older than the recorder");
    return encoder;
}

HOOK(WGPUCommandEncoder, wgpuDeviceCreateCommandEncoder, WGPUDevice device,
     const WGPUCommandEncoderDescriptor *descriptor) {
    WGPUCommandEncoder made = real.wgpuDeviceCreateCommandEncoder(device, descriptor);
    lock();
    if (made) new_encoder(device_of(device), made);
    unlock();
    return made;
}

HOOK(WGPUCommandBuffer, wgpuCommandEncoderFinish, WGPUCommandEncoder handle,
     const WGPUCommandBufferDescriptor *descriptor) {
    lock();
    Encoder *encoder = encoder_of(handle);
    unlock();
    Watch watch;
    start_watch(&watch, encoder && encoder->dispatches ? encoder->device : NULL, "encoder",
                encoder ? encoder->object.id : 0);
    WGPUCommandBuffer made = real.wgpuCommandEncoderFinish(handle, descriptor);
    was_refused(&watch);
    lock();
    if (made && encoder) hold(track(COMMANDS, made, sizeof(Object)), encoder);
    unlock();
    return made;
}

void put_command(Encoder *encoder, Id site, const char *kind, const char *fields, ...) {
    Text text = {0};
    va_list arguments;
    va_start(arguments, fields);
    add_formatted(&text, fields, arguments);
    va_end(arguments);
    encoder->has_commands = true;
    put(kind, "%s,\"encoder\":%llu,\"site\":%llu", text.data, encoder->object.id, site);
    free_text(&text);
}

static void add_ids(Text *text, Encoder *encoder, List resources) {
    FOR_EACH(Resource, resource, resources) {
        hold(encoder, resource);
        add_comma(text);
        add(text, "%llu", resource->object.id);
    }
}

void put_draw(Encoder *encoder, Id site, List reads, List writes) {
    Text read = {0}, written = {0};
    add_ids(&read, encoder, reads);
    add_ids(&written, encoder, writes);
    put_command(encoder, site, "draw", ",\"reads\":[%s],\"writes\":[%s]", string_of(&read), string_of(&written));
    FOR_EACH(Resource, resource, writes) spoil(encoder, resource);
    free_text(&read);
    free_text(&written);
}

// For a command whose result no replay can make. Either end may be NULL.
static void put_opaque(Encoder *encoder, Id site, void *source, void *target) {
    put_draw(encoder, site, (List){&source, source != NULL, 1}, (List){&target, target != NULL, 1});
}

static void put_copy(Encoder *encoder, Id site, Resource *source, Whole from, Resource *target, Whole to, Whole size) {
    if (source && size == WHOLE_SIZE) size = source->size - from;
    if (!source || !target || (from | to | size) > MAX_WHOLE) {
        put_opaque(encoder, site, source, target);
        return;
    }
    put_command(encoder, site, "copy",
                ",\"source\":%llu,\"source_offset\":%llu,\"target\":%llu,\"target_offset\":%llu,\"size\":%llu",
                source->object.id, from, target->object.id, to, size);
    note_copy(encoder, source, target);
}

HOOK(void, wgpuCommandEncoderCopyBufferToBuffer, WGPUCommandEncoder handle, WGPUBuffer source, uint64_t from,
     WGPUBuffer target, uint64_t to, uint64_t size) {
    WGPUBuffer as_made = unwidened(source);
    real.wgpuCommandEncoderCopyBufferToBuffer(handle, as_made, from, target, to, size);
    real.wgpuBufferRelease(as_made);
    Id site = site_here();
    lock();
    Encoder *encoder = encoder_of(handle);
    if (encoder) put_copy(encoder, site, find(BUFFER, source), from, find(BUFFER, target), to, size);
    unlock();
}

#if HAS_wgpuCommandEncoderWriteBuffer
// Dawn's own command, which is recorded as what it does: a copy from a new buffer.
HOOK(void, wgpuCommandEncoderWriteBuffer, WGPUCommandEncoder handle, WGPUBuffer target, uint64_t to, const void *bytes,
     uint64_t size) {
    real.wgpuCommandEncoderWriteBuffer(handle, target, to, bytes, size);
    Id site = site_here();
    lock();
    Encoder *encoder = encoder_of(handle);
    Resource *buffer = find(BUFFER, target);
    if (encoder && buffer && size <= buffer->size) {
        WGPUBufferDescriptor descriptor = {.size = size, .usage = WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst};
        Resource *source = new_buffer(encoder->device, NULL, &descriptor, site);
        hold(encoder, source);
        Id data = put_data(bytes, size, false);
        put("write", ",\"buffer\":%llu,\"offset\":0,\"data\":%llu,\"site\":%llu", source->object.id, data, site);
        put_copy(encoder, site, source, 0, buffer, to, size);
    }
    unlock();
}
#endif

HOOK(void, wgpuCommandEncoderClearBuffer, WGPUCommandEncoder handle, WGPUBuffer target, uint64_t offset,
     uint64_t size) {
    real.wgpuCommandEncoderClearBuffer(handle, target, offset, size);
    Id site = site_here();
    lock();
    Encoder *encoder = encoder_of(handle);
    Resource *buffer = find(BUFFER, target);
    if (encoder && buffer && offset <= buffer->size) {
        Whole rest = buffer->size - offset;
        put_command(encoder, site, "clear", ",\"buffer\":%llu,\"offset\":%llu,\"size\":%llu", buffer->object.id,
                    (Whole)offset, size < rest ? (Whole)size : rest);
        hold(encoder, buffer);
    }
    unlock();
}

static void note_overwritten(WGPUCommandEncoder handle, WGPUBuffer buffer, WGPUTexture texture) {
    Id site = site_here();
    lock();
    Encoder *encoder = encoder_of(handle);
    if (encoder) put_opaque(encoder, site, NULL, texture ? texture_of(texture) : find(BUFFER, buffer));
    unlock();
}

HOOK(void, wgpuCommandEncoderResolveQuerySet, WGPUCommandEncoder encoder, WGPUQuerySet queries, uint32_t first,
     uint32_t count, WGPUBuffer target, uint64_t offset) {
    real.wgpuCommandEncoderResolveQuerySet(encoder, queries, first, count, target, offset);
    note_overwritten(encoder, target, NULL);
}

#if HAS_wgpuCommandEncoderClearTexture
HOOK(void, wgpuCommandEncoderClearTexture, WGPUCommandEncoder encoder, WGPUTexture texture, const void *range) {
    real.wgpuCommandEncoderClearTexture(encoder, texture, range);
    note_overwritten(encoder, NULL, texture);
}
#endif

Resource *add_texels(Text *text, const WGPUTexelCopyTextureInfo *texels) {
    Resource *texture = texture_of(texels->texture);
    const char *aspect = name_of_TextureAspect(texels->aspect);
    add(text, "{\"texture\":%llu,\"level\":%u,\"origin\":[%u,%u,%u],\"aspect\":\"%s\"}", texture->object.id,
        texels->mipLevel, texels->origin.x, texels->origin.y, texels->origin.z, *aspect ? aspect : "all");
    return texture;
}

void add_rows(Text *text, const WGPUTexelCopyBufferLayout *layout) {
    if (layout->bytesPerRow != UNDEFINED) add(text, ",\"bytes_per_row\":%u", layout->bytesPerRow);
    if (layout->rowsPerImage != UNDEFINED) add(text, ",\"rows_per_image\":%u", layout->rowsPerImage);
}

// One end of a copy with a texture: one of the two.
typedef struct {
    const WGPUTexelCopyTextureInfo *texels;
    const WGPUTexelCopyBufferInfo *rows;
} End;

static Resource *add_end(Text *text, End end) {
    if (end.texels) return add_texels(text, end.texels);
    Resource *buffer = end.rows && end.rows->layout.offset <= MAX_WHOLE ? find(BUFFER, end.rows->buffer) : NULL;
    if (!buffer) return NULL;
    add(text, "{\"buffer\":%llu,\"offset\":%llu", buffer->object.id, (Whole)end.rows->layout.offset);
    add_rows(text, &end.rows->layout);
    add(text, "}");
    return buffer;
}

static void note_texture_copy(WGPUCommandEncoder handle, End from, End to, const WGPUExtent3D *size) {
    Id site = site_here();
    Text read = {0}, written = {0};
    lock();
    Encoder *encoder = encoder_of(handle);
    Resource *source = add_end(&read, from), *target = add_end(&written, to);
    if (encoder && source && target) {
        put_command(encoder, site, "copy_texture", ",\"source\":%s,\"target\":%s,\"size\":[%u,%u,%u]", read.data,
                    written.data, size->width, size->height, size->depthOrArrayLayers);
        note_copy(encoder, source, target);
    } else if (encoder) {
        put_opaque(encoder, site, source, target);
    }
    unlock();
    free_text(&read);
    free_text(&written);
}

HOOK(void, wgpuCommandEncoderCopyBufferToTexture, WGPUCommandEncoder encoder, const WGPUTexelCopyBufferInfo *source,
     const WGPUTexelCopyTextureInfo *target, const WGPUExtent3D *size) {
    WGPUTexelCopyBufferInfo as_made = *source;
    as_made.buffer = unwidened(source->buffer);
    real.wgpuCommandEncoderCopyBufferToTexture(encoder, &as_made, target, size);
    real.wgpuBufferRelease(as_made.buffer);
    note_texture_copy(encoder, (End){.rows = source}, (End){.texels = target}, size);
}

HOOK(void, wgpuCommandEncoderCopyTextureToBuffer, WGPUCommandEncoder encoder, const WGPUTexelCopyTextureInfo *source,
     const WGPUTexelCopyBufferInfo *target, const WGPUExtent3D *size) {
    real.wgpuCommandEncoderCopyTextureToBuffer(encoder, source, target, size);
    note_texture_copy(encoder, (End){.texels = source}, (End){.rows = target}, size);
}

HOOK(void, wgpuCommandEncoderCopyTextureToTexture, WGPUCommandEncoder encoder, const WGPUTexelCopyTextureInfo *source,
     const WGPUTexelCopyTextureInfo *target, const WGPUExtent3D *size) {
    real.wgpuCommandEncoderCopyTextureToTexture(encoder, source, target, size);
    note_texture_copy(encoder, (End){.texels = source}, (End){.texels = target}, size);
}
