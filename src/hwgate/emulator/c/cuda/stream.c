/* The calls on a stream. */
#include "entry.h"

enum { HIGHEST_PRIORITY = -5 };

CUresult cuStreamCreateWithPriority(CUstream *out, unsigned flags, int priority) {
  return stream_create(out, flags, MAX(HIGHEST_PRIORITY, MIN(priority, 0)));
}

#define GIVE_OF(handle, out, value) (stream_find(handle, &handle) ?: GIVE(out, value))

CUresult cuStreamGetPriority(CUstream stream, int *out) { return GIVE_OF(stream, out, stream->priority); }
CUresult cuStreamGetFlags(CUstream stream, unsigned *out) { return GIVE_OF(stream, out, stream->flags); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext *out) { return GIVE_OF(stream, out, context_activate(stream->queue.gpu)); }
CUresult cuStreamGetDevice(CUstream stream, CUdevice *out) { return GIVE_OF(stream, out, ordinal_of(stream->queue.gpu)); }
CUresult cuStreamCreate(CUstream *out, unsigned flags) { return cuStreamCreateWithPriority(out, flags, 0); }
CUresult cuStreamDestroy(CUstream stream) { return stream_destroy(stream); }
CUresult cuStreamSynchronize(CUstream stream) { return stream_wait(stream); }

CUresult cuStreamQuery(CUstream handle) {
  LOCKED;
  struct CUstream_st *stream = stream_held_up(handle);
  return stream && !stream->capture ? CUDA_ERROR_NOT_READY : stream_wait(handle);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
  if (!function) return CUDA_ERROR_INVALID_VALUE;
  return submit(stream, (struct work){.kind = CALL, .function = function, .to = (uintptr_t)data});
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *out, unsigned flags, int priority) {
  return noted(cuStreamCreateWithPriority(out, flags, priority));
}

cudaError_t cudaStreamCreate(cudaStream_t *out) { return noted(cuStreamCreate(out, 0)); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *out, unsigned flags) { return noted(cuStreamCreate(out, flags)); }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return noted(cuStreamDestroy(stream)); }
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *out) { return noted(cuStreamGetPriority(stream, out)); }
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *out) { return noted(cuStreamGetFlags(stream, out)); }
cudaError_t cudaStreamGetDevice(cudaStream_t stream, int *out) { return noted(cuStreamGetDevice(stream, out)); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return noted(stream_wait(stream)); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return noted(cuStreamQuery(stream)); }

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
  return noted(cuLaunchHostFunc(stream, function, data));
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void *data,
                                  UNUSED unsigned flags) {
  int code = callback ? stream_wait(stream) : cudaErrorInvalidValue;
  if (!code) callback(stream, cudaSuccess, data);
  return noted(code);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = HIGHEST_PRIORITY;
  return cudaSuccess;
}
