/* Allocating, and asking what a pointer is. */
#include "entry.h"

static int device_view(void **out, void *pointer) {
  enum kind kind = range_at((uintptr_t)pointer).kind;
  return kind == PINNED || kind == REGISTERED ? GIVE(out, pointer) : cudaErrorInvalidValue;
}

/* Memory of a GPU that this process cannot see counts as the current one's. */
static int holder(struct range range) { return ordinal_of(range.gpu) < 0 ? context_ordinal() : ordinal_of(range.gpu); }

CUresult cuMemGetInfo(size_t *available, size_t *total) {
  if (context_use()) return context_error();
  if (available) *available = device_free(context_gpu());
  if (total) *total = gpu()->memory;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t size) { return device_allocate((void **)out, size); }
CUresult cuMemFree(CUdeviceptr pointer) { return release((void *)pointer, DEVICE); }
CUresult cuMemAllocHost(void **out, size_t size) { return pinned_allocate(out, size); }
CUresult cuMemHostAlloc(void **out, size_t size, UNUSED unsigned flags) { return pinned_allocate(out, size); }
CUresult cuMemFreeHost(void *pointer) { return release(pointer, PINNED); }
CUresult cuMemHostRegister(void *pointer, size_t size, UNUSED unsigned flags) { return host_register(pointer, size); }
CUresult cuMemHostUnregister(void *pointer) { return release(pointer, REGISTERED); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr *out, void *pointer, UNUSED unsigned flags) {
  return device_view((void **)out, pointer);
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) { return noted(cuMemGetInfo(available, total)); }
cudaError_t cudaMalloc(void **out, size_t size) { return noted(device_allocate(out, size)); }
cudaError_t cudaFree(void *pointer) { return noted(release(pointer, DEVICE)); }
cudaError_t cudaMallocAsync(void **out, size_t size, UNUSED cudaStream_t stream) { return cudaMalloc(out, size); }
cudaError_t cudaMallocHost(void **out, size_t size) { return noted(pinned_allocate(out, size)); }
cudaError_t cudaHostAlloc(void **out, size_t size, UNUSED unsigned flags) { return cudaMallocHost(out, size); }
cudaError_t cudaFreeHost(void *pointer) { return noted(release(pointer, PINNED)); }
cudaError_t cudaHostUnregister(void *pointer) { return noted(release(pointer, REGISTERED)); }

static void free_in_turn(void *pointer) { release_now(pointer, DEVICE); }

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t handle) {
  LOCKED;
  struct CUstream_st *stream = stream_held_up(handle);
  if (!stream || stream->capture) return noted(context_use() ?: pointer ? release_now(pointer, DEVICE) : 0);
  return noted(submit(handle, (struct work){.kind = LATER, .function = free_in_turn, .to = (uintptr_t)pointer}));
}

cudaError_t cudaHostRegister(void *pointer, size_t size, UNUSED unsigned flags) {
  return noted(host_register(pointer, size));
}

cudaError_t cudaHostGetDevicePointer(void **out, void *pointer, UNUSED unsigned flags) {
  return noted(device_view(out, pointer));
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *out, const void *pointer) {
  struct cudaPointerAttributes found = {.device = cudaInvalidDeviceId, .hostPointer = (void *)pointer};
  struct range range = range_at((uintptr_t)pointer);
  if (range.kind != PAGEABLE)
    found.type = cudaMemoryTypeHost, found.device = holder(range), found.devicePointer = (void *)pointer;
  if (on_device((uintptr_t)pointer)) found.type = cudaMemoryTypeDevice, found.hostPointer = NULL;
  return noted(GIVE(out, found));
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute id, CUdeviceptr pointer) {
  struct range range = range_at(pointer);
  if (range.kind == PAGEABLE) return CUDA_ERROR_INVALID_VALUE;
  bool device = on_device(pointer);
  switch (id) {
  case CU_POINTER_ATTRIBUTE_CONTEXT: return GIVE((CUcontext *)out, context_of(gpu_at(holder(range))));
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    return GIVE((unsigned *)out, device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST);
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return GIVE((CUdeviceptr *)out, pointer);
  case CU_POINTER_ATTRIBUTE_HOST_POINTER: return device ? CUDA_ERROR_INVALID_VALUE : GIVE((CUdeviceptr *)out, pointer);
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: return GIVE((int *)out, 0);
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return GIVE((int *)out, holder(range));
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return GIVE((CUdeviceptr *)out, range.start);
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return GIVE((size_t *)out, range.size);
  default: return unmodelled("pointer attribute %d", id);
  }
}

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr pointer) {
  struct range range = range_at(pointer);
  if (range.kind == PAGEABLE) return CUDA_ERROR_NOT_FOUND;
  if (start) *start = range.start;
  if (size) *size = range.size;
  return CUDA_SUCCESS;
}
