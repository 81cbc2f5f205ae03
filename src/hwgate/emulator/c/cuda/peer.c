/* One GPU's access to another's memory. */
#include "entry.h"

int check_peers(int one, int other) {
  if (gpus_are_peers(one, other)) return cudaSuccess;
  return refuse(cudaErrorPeerAccessUnsupported, "peer_access", gpu()->name, "GPU %d cannot reach GPU %d", one, other);
}

static int enable(int peer, unsigned flags) {
  if (flags) return cudaErrorInvalidValue;
  if (peer < 0 || peer == context_gpu()) return cudaErrorInvalidDevice;
  int code = context_use() ?: check_peers(context_gpu(), peer);
  if (code) return code;
  LOCKED;
  CUcontext context = context_of(context_gpu());
  if (context->peers >> peer & 1) return cudaErrorPeerAccessAlreadyEnabled;
  context->peers |= 1u << peer;
  return context_activate(peer)->error;
}

static int disable(int peer) {
  if (peer < 0) return cudaErrorInvalidDevice;
  LOCKED;
  CUcontext context = context_of(context_gpu());
  if (!(context->peers >> peer & 1)) return cudaErrorPeerAccessNotEnabled;
  context->peers &= ~(1u << peer);
  return cudaSuccess;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) { return enable(context_index(peer), flags); }
CUresult cuCtxDisablePeerAccess(CUcontext peer) { return disable(context_index(peer)); }

CUresult cuDeviceCanAccessPeer(int *out, CUdevice device, CUdevice peer) {
  return check_device(device) ?: check_device(peer) ?: GIVE(out, gpus_are_peers(gpu_at(device), gpu_at(peer)));
}

CUresult cuDeviceGetP2PAttribute(int *out, CUdevice_P2PAttribute id, CUdevice device, CUdevice peer) {
  int code = device == peer ? CUDA_ERROR_INVALID_DEVICE : cuDeviceCanAccessPeer(out, device, peer);
  if (code) return code;
  switch (id) {
  case CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK: return GIVE(out, 0);
  case CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED: return GIVE(out, gpu()->link == NVLINK);
  case CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED: case CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED: return code;
  default: return unmodelled("peer attribute %d", id);
  }
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) { return noted(enable(gpu_at(peer), flags)); }
cudaError_t cudaDeviceDisablePeerAccess(int peer) { return noted(disable(gpu_at(peer))); }

cudaError_t cudaDeviceCanAccessPeer(int *out, int device, int peer) {
  return noted(cuDeviceCanAccessPeer(out, device, peer));
}

cudaError_t cudaDeviceGetP2PAttribute(int *out, enum cudaDeviceP2PAttr id, int device, int peer) {
  return noted(cuDeviceGetP2PAttribute(out, (CUdevice_P2PAttribute)id, device, peer));
}

/* Without peer access, CUDA copies through the host. */
cudaError_t cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                                cudaStream_t stream) {
  return noted(check_device(to_device) ?: check_device(from_device)
                   ?: submit_copy((uintptr_t)to, (uintptr_t)from, size, cudaMemcpyDeviceToDevice, stream));
}

cudaError_t cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device, size_t size) {
  if (!check_device(to_device) && !check_device(from_device))
    queues_await(gpu_at(to_device)), queues_await(gpu_at(from_device));
  return cudaMemcpyPeerAsync(to, to_device, from, from_device, size, NULL);
}
