/* The driver's virtual memory calls, behind torch's expandable segments and vLLM's sleep mode, and the
 * buffers that ranks share. Until a handle is exported, contents belong to the address and do not follow it. */
#include "entry.h"
#include <sys/mman.h>
#include <unistd.h>

enum { GRANULE = 2 << 20 };

struct physical {
  size_t size;
  unsigned references;
  int gpu;
  enum { OWN, IMPORTED, MULTICAST } kind; /* only the first takes memory */
  CUmemAllocationProp properties;
  uint64_t share;
  uintptr_t mapped_at;
  size_t mapped_size;
};

static bool granular(size_t size) { return size && size % GRANULE == 0; }

static void drop(struct physical *physical) {
  if (--physical->references) return;
  if (physical->kind == OWN) device_return(physical->gpu, physical->size);
  free(physical);
}

static int make(CUmemGenericAllocationHandle *out, struct physical physical) {
  physical.references = 1, physical.mapped_at = 0;
  return GIVE(out, (uintptr_t)memcpy(host_new(sizeof physical), &physical, sizeof physical));
}

CUresult cuMemGetAllocationGranularity(size_t *out, UNUSED const CUmemAllocationProp *properties,
                                       UNUSED CUmemAllocationGranularity_flags option) {
  return GIVE(out, GRANULE);
}

CUresult cuMemAddressReserve(CUdeviceptr *out, size_t size, size_t alignment, UNUSED CUdeviceptr hint,
                             UNUSED unsigned long long flags) {
  if (!granular(size) || alignment & (alignment - 1) || (size | alignment) >> 46) return CUDA_ERROR_INVALID_VALUE;
  return GIVE(out, (CUdeviceptr)reserve(size, alignment > GRANULE ? alignment : GRANULE));
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t size) {
  bool valid = granular(start) && granular(size) && range_at(start).kind == PAGEABLE;
  return valid && !munmap((void *)start, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *out, size_t size, const CUmemAllocationProp *properties,
                     UNUSED unsigned long long flags) {
  if (!out || !properties || !granular(size)) return CUDA_ERROR_INVALID_VALUE;
  if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return unmodelled("cuMemCreate on the host");
  if (properties->requestedHandleTypes & CU_MEM_HANDLE_TYPE_FABRIC) return CUDA_ERROR_NOT_SUPPORTED;
  int index = gpu_at(properties->location.id);
  return check_device(properties->location.id) ?: device_take(index, size)
             ?: make(out, (struct physical){.size = size, .gpu = index, .properties = *properties});
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  LOCKED;
  if (!handle) return CUDA_ERROR_INVALID_VALUE;
  drop((struct physical *)handle);
  return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  UNUSED unsigned long long flags) {
  LOCKED;
  if (context_error()) return context_error();
  struct physical *physical = (struct physical *)handle;
  if (!physical || offset || !granular(start) || !granular(size) || size > physical->size || start >> 48 ||
      !range_add((struct range){start, size, MAPPED, physical, physical->gpu}))
    return CUDA_ERROR_INVALID_VALUE;
  known_set(start, size, !physical->share && computes_everything());
  physical->references++;
  physical->mapped_at = start, physical->mapped_size = size;
  if (physical->share) share_attach(physical->share, start, size, physical->kind == OWN);
  return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size) {
  queues_await(-1);
  LOCKED;
  struct range range = range_at(start);
  if (range.kind != MAPPED || range.start != start || !range_holds(start, size)) return CUDA_ERROR_INVALID_VALUE;
  for (uintptr_t at = start; at < start + size; at += range.size) {
    range = range_at(at);
    store_discard(at, range.size);
    range_remove(at);
    buffers_remove((struct buffer){at, range.size});
    share_detach(at);
    struct physical *physical = range.owner;
    if (physical->mapped_at == at) physical->mapped_at = 0;
    drop(physical);
  }
  return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *access, size_t count) {
  if (!range_holds(start, size) || !access) return CUDA_ERROR_INVALID_VALUE;
  struct range range = range_at(start);
  for (const CUmemAccessDesc *each = access; each < access + count; each++) {
    int index = gpu_at(each->location.id);
    if (each->location.type != CU_MEM_LOCATION_TYPE_DEVICE || index == range.gpu) continue;
    if (index < 0 || check_peers(index, range.gpu)) return CUDA_ERROR_INVALID_DEVICE;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *out, void *address) {
  LOCKED;
  struct range range = range_at((uintptr_t)address);
  if (range.kind != MAPPED || !out) return CUDA_ERROR_INVALID_VALUE;
  ((struct physical *)range.owner)->references++;
  return GIVE(out, (uintptr_t)range.owner);
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *out, CUmemGenericAllocationHandle handle) {
  return handle ? GIVE(out, ((struct physical *)handle)->properties) : CUDA_ERROR_INVALID_VALUE;
}

/* The descriptor is of a file that holds the record. */
CUresult cuMemExportToShareableHandle(void *out, CUmemGenericAllocationHandle handle, CUmemAllocationHandleType type,
                                      UNUSED unsigned long long flags) {
  LOCKED;
  struct physical *physical = (struct physical *)handle;
  if (!out || !physical || type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
      !(physical->properties.requestedHandleTypes & type))
    return CUDA_ERROR_INVALID_VALUE;
  if (!physical->share && physical->kind == OWN) {
    physical->share = share_create();
    if (physical->mapped_at) share_attach(physical->share, physical->mapped_at, physical->mapped_size, true);
    if (physical->mapped_at) share_publish(physical->mapped_at, physical->mapped_size, true);
  }
  int file = memfd_create("hwgate-allocation", MFD_CLOEXEC);
  if (file < 0 || write(file, physical, sizeof *physical) != sizeof *physical) over_budget("the host refused a file");
  return GIVE((int *)out, file);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *out, void *file, CUmemAllocationHandleType type) {
  struct physical physical;
  if (type != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) return CUDA_ERROR_NOT_SUPPORTED;
  if (pread((intptr_t)file, &physical, sizeof physical, 0) != sizeof physical) return CUDA_ERROR_INVALID_VALUE;
  if (physical.kind == OWN) physical.kind = IMPORTED;
  return make(out, physical);
}

/* Only kernels can use a multicast address, so nothing has to follow what is bound to it. */
CUresult cuMulticastCreate(CUmemGenericAllocationHandle *out, const CUmulticastObjectProp *properties) {
  if (!gpus_multicast()) return refuse(CUDA_ERROR_NOT_SUPPORTED, "multicast", gpu()->name, "it needs an NVSwitch");
  if (!out || !properties || !granular(properties->size)) return CUDA_ERROR_INVALID_VALUE;
  if (properties->handleTypes & CU_MEM_HANDLE_TYPE_FABRIC) return CUDA_ERROR_NOT_SUPPORTED;
  return make(out, (struct physical){.size = properties->size, .gpu = context_gpu(), .kind = MULTICAST,
                                     .properties.requestedHandleTypes = properties->handleTypes});
}

CUresult cuMulticastGetGranularity(size_t *out, UNUSED const CUmulticastObjectProp *properties,
                                   UNUSED CUmulticastGranularity_flags option) {
  return gpus_multicast() ? GIVE(out, GRANULE) : CUDA_ERROR_NOT_SUPPORTED;
}

static int check_multicast(CUmemGenericAllocationHandle handle, size_t offset, size_t size) {
  const struct physical *object = (struct physical *)handle;
  bool valid = object && object->kind == MULTICAST && offset <= object->size && size <= object->size - offset;
  return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device) {
  return check_multicast(handle, 0, 0) ?: check_device(device);
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset, CUmemGenericAllocationHandle memory,
                            UNUSED size_t memory_offset, size_t size, UNUSED unsigned long long flags) {
  return memory && granular(size) ? check_multicast(handle, offset, size) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset, size_t size) {
  return check_multicast(handle, offset, size) ?: check_device(device);
}
