/* Copies and fills, checked against the allocation table. */
#include "model.h"

static bool valid(uintptr_t address, size_t size, bool must_be_known) {
  return address && (must_be_known || on_device(address) ? range_holds(address, size) : true);
}

static void finish(cudaStream_t handle) {
  LOCKED;
  struct CUstream_st *stream = stream_held_up(handle);
  if (stream && !stream->capture) mark_await(stream_end(stream));
}

int submit_copy(uintptr_t to, uintptr_t from, size_t size, enum cudaMemcpyKind kind, cudaStream_t stream) {
  if (context_error() || !size) return context_error();
  bool both = kind == cudaMemcpyDeviceToDevice;
  if (!valid(to, size, both || kind == cudaMemcpyHostToDevice) ||
      !valid(from, size, both || kind == cudaMemcpyDeviceToHost))
    return refuse(cudaErrorInvalidValue, "bad_address", "copy", "%zu bytes do not lie in one allocation", size);
  struct work work = {.kind = COPY, .to = to, .from = from, .size = size};
  /* A withheld copy is still a node of a graph. */
  if (on_device(from) && on_device(to) && claim_withholds()) work.size = 0;
  if (on_device(from) && !on_device(to)) {
    python_frames(work.owned = host_new(TEXT_SIZE));
    work.place = work.owned;
    /* An operator reads back what its kernels would have worked out. */
    if (claim_has_withheld()) {
      trace_unknown_read(work.place);
      work.kind = FILL, work.width = 1, work.value = 0;
    }
  }
  int code = submit(stream, work);
  if (code) free(work.owned);
  if (!code && range_at(to).kind == PAGEABLE) finish(stream);
  return code;
}

int copy_now(uintptr_t to, uintptr_t from, size_t size, enum cudaMemcpyKind kind) {
  int code = submit_copy(to, from, size, kind, NULL);
  if (!code && !(on_device(to) && on_device(from))) finish(NULL);
  return code;
}

int submit_fill(uintptr_t to, uint64_t value, unsigned width, size_t count, cudaStream_t stream) {
  if (context_error() || !count) return context_error();
  if (count > SIZE_MAX / width || !valid(to, count * width, true))
    return refuse(cudaErrorInvalidValue, "bad_address", "fill", "%zu items do not lie in one allocation", count);
  size_t size = claim_withholds() ? 0 : count * width;
  return submit(stream, (struct work){.kind = FILL, .to = to, .size = size, .value = value, .width = width});
}
