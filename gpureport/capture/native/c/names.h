// Gives older headers today's names.
#pragma once

#include "library.h"

#if HAS_wgpuDeviceInjectError
#define IS_DAWN 1
#else
#define IS_DAWN 0
#endif

// Dawn of late 2024 has each function with a callback three times. Those that end in 2 became today's.
#if HAS_wgpuBufferMapAsync2
#define wgpuAdapterRequestDevice wgpuAdapterRequestDevice2
#define wgpuBufferMapAsync wgpuBufferMapAsync2
#define wgpuDeviceCreateComputePipelineAsync wgpuDeviceCreateComputePipelineAsync2
#define wgpuDevicePopErrorScope wgpuDevicePopErrorScope2
#define wgpuQueueOnSubmittedWorkDone wgpuQueueOnSubmittedWorkDone2
#define WGPUBufferMapCallbackInfo WGPUBufferMapCallbackInfo2
#define WGPUCreateComputePipelineAsyncCallbackInfo WGPUCreateComputePipelineAsyncCallbackInfo2
#define WGPUDeviceLostCallbackInfo WGPUDeviceLostCallbackInfo2
#define WGPUPopErrorScopeCallbackInfo WGPUPopErrorScopeCallbackInfo2
#define WGPUQueueWorkDoneCallbackInfo WGPUQueueWorkDoneCallbackInfo2
#define WGPURequestDeviceCallbackInfo WGPURequestDeviceCallbackInfo2
#define WGPUUncapturedErrorCallbackInfo WGPUUncapturedErrorCallbackInfo2
#define deviceLostCallbackInfo deviceLostCallbackInfo2
#define uncapturedErrorCallbackInfo uncapturedErrorCallbackInfo2
#endif

#if !HAS_WGPUTexelCopyTextureInfo
#define WGPUTexelCopyBufferInfo WGPUImageCopyBuffer
#define WGPUTexelCopyBufferLayout WGPUTextureDataLayout
#define WGPUTexelCopyTextureInfo WGPUImageCopyTexture
#endif

#if !HAS_WGPUPassTimestampWrites
#define WGPUPassTimestampWrites WGPUComputePassTimestampWrites
#endif

#if WORK_DONE_HAS_MESSAGE
#define WORK_DONE_PARAMETERS WGPUQueueWorkDoneStatus status, WGPUStringView message, void *first, void *second
#define WORK_DONE_ARGUMENTS(first, second) status, message, first, second
#define WORK_DONE_MESSAGE message
#else
#define WORK_DONE_PARAMETERS WGPUQueueWorkDoneStatus status, void *first, void *second
#define WORK_DONE_ARGUMENTS(first, second) status, first, second
#define WORK_DONE_MESSAGE view_of("")
#endif

// Headers that are made from ctypes bindings have no macros.
#define WHOLE_SIZE UINT64_MAX
#define UNDEFINED UINT32_MAX
