// Render passes and bundles, of which only what they may read and write is recorded.
#include <string.h>

#include "work.h"

typedef struct {
    Object object;
    Encoder *encoder; // a bundle has none
    Id site;
    List reads, writes;
} Drawing;

static void drop_drawing(Object *drawing) {
    free_list(&((Drawing *)drawing)->reads);
    free_list(&((Drawing *)drawing)->writes);
}

static Drawing *new_drawing(void *handle) {
    Drawing *drawing = track(DRAWING, handle, sizeof *drawing);
    drawing->object.on_drop = drop_drawing;
    return drawing;
}

static void note_use(Drawing *drawing, Resource *resource, bool is_written) {
    if (!drawing || !resource) return;
    if (resource->last_drawing != drawing->object.id) {
        resource->last_drawing = drawing->object.id;
        hold(drawing, resource);
        append(&drawing->reads, resource);
    }
    if (!is_written) return;
    FOR_EACH(Resource, each, drawing->writes)
        if (each == resource) return;
    append(&drawing->writes, resource);
}

static void note_all_uses(Drawing *drawing, const Drawing *bundle) {
    if (!bundle) return;
    FOR_EACH(Resource, resource, bundle->reads) note_use(drawing, resource, false);
    FOR_EACH(Resource, resource, bundle->writes) note_use(drawing, resource, true);
}

static void note_attachment(Drawing *drawing, WGPUTextureView handle, bool is_depth_kept, bool is_stencil_kept) {
    View *view = find(VIEW, handle);
    if (!view) return;
    const char *format = name_of_TextureFormat(view->texture->format);
    bool has_depth = strstr(format, "depth"), has_stencil = strstr(format, "stencil");
    bool is_kept = (has_depth || has_stencil) && (!has_depth || is_depth_kept) && (!has_stencil || is_stencil_kept);
    note_use(drawing, view->texture, !is_kept);
}

HOOK(WGPURenderPassEncoder, wgpuCommandEncoderBeginRenderPass, WGPUCommandEncoder handle,
     const WGPURenderPassDescriptor *descriptor) {
    WGPURenderPassEncoder made = real.wgpuCommandEncoderBeginRenderPass(handle, descriptor);
    Id site = site_here();
    lock();
    Encoder *encoder = encoder_of(handle);
    if (made && encoder) {
        Drawing *drawing = new_drawing(made);
        drawing->site = site;
        hold(drawing, drawing->encoder = encoder);
        for (size_t i = 0; i < descriptor->colorAttachmentCount; i++) {
            note_attachment(drawing, descriptor->colorAttachments[i].view, false, false);
            note_attachment(drawing, descriptor->colorAttachments[i].resolveTarget, false, false);
        }
        const WGPURenderPassDepthStencilAttachment *depth = descriptor->depthStencilAttachment;
        if (depth) note_attachment(drawing, depth->view, depth->depthReadOnly, depth->stencilReadOnly);
    }
    unlock();
    return made;
}

HOOK(void, wgpuRenderPassEncoderEnd, WGPURenderPassEncoder pass) {
    real.wgpuRenderPassEncoderEnd(pass);
    lock();
    Drawing *drawing = find(DRAWING, pass);
    if (drawing && drawing->encoder) put_draw(drawing->encoder, drawing->site, drawing->reads, drawing->writes);
    if (drawing) forget(drawing);
    unlock();
}

static void note_group(const void *target, WGPUBindGroup handle) {
    lock();
    const Group *group = find(GROUP, handle);
    for (size_t i = 0; group && i < group->count; i++)
        note_use(find(DRAWING, target), group->uses[i].resource, group->uses[i].may_draw_write);
    unlock();
}

HOOK(void, wgpuRenderPassEncoderSetBindGroup, WGPURenderPassEncoder pass, uint32_t index, WGPUBindGroup group,
     size_t count, const uint32_t *offsets) {
    real.wgpuRenderPassEncoderSetBindGroup(pass, index, group, count, offsets);
    note_group(pass, group);
}

HOOK(void, wgpuRenderBundleEncoderSetBindGroup, WGPURenderBundleEncoder bundle, uint32_t index, WGPUBindGroup group,
     size_t count, const uint32_t *offsets) {
    real.wgpuRenderBundleEncoderSetBindGroup(bundle, index, group, count, offsets);
    note_group(bundle, group);
}

void note_drawn_from(const void *target, WGPUBuffer buffer) {
    lock();
    note_use(find(DRAWING, target), find(BUFFER, buffer), false);
    unlock();
}

HOOK(WGPURenderBundleEncoder, wgpuDeviceCreateRenderBundleEncoder, WGPUDevice device,
     const WGPURenderBundleEncoderDescriptor *descriptor) {
    WGPURenderBundleEncoder made = real.wgpuDeviceCreateRenderBundleEncoder(device, descriptor);
    lock();
    if (made) new_drawing(made);
    unlock();
    return made;
}

HOOK(WGPURenderBundle, wgpuRenderBundleEncoderFinish, WGPURenderBundleEncoder handle,
     const WGPURenderBundleDescriptor *descriptor) {
    WGPURenderBundle made = real.wgpuRenderBundleEncoderFinish(handle, descriptor);
    lock();
    if (made) note_all_uses(new_drawing(made), find(DRAWING, handle));
    unlock();
    return made;
}

HOOK(void, wgpuRenderPassEncoderExecuteBundles, WGPURenderPassEncoder pass, size_t count,
     const WGPURenderBundle *bundles) {
    real.wgpuRenderPassEncoderExecuteBundles(pass, count, bundles);
    lock();
    for (size_t i = 0; i < count; i++) note_all_uses(find(DRAWING, pass), find(DRAWING, bundles[i]));
    unlock();
}
