/* Streams that write a value to memory, or wait for one, as the stages of a pipeline signal each other. */
#include "entry.h"

struct poll {
  uintptr_t address;
  uint64_t value;
  unsigned width, test;
  bool counted;
};

static void wake(UNUSED void *nothing) {
  MACHINE_LOCKED;
  machine()->moves++;
  EACH_MEMBER(member) if (member->polls) bell_ring(&member->bell);
}

static int write_value(CUstream stream, uintptr_t to, uint64_t value, unsigned width) {
  return submit_fill(to, value, width, 1, stream) ?: submit(stream, (struct work){.kind = LATER, .function = wake});
}

/* It goes by what was last stored, whether or not a kernel may have written there since. */
static bool holds(const struct poll *poll) {
  uint64_t found = 0, spare = 64 - 8 * poll->width;
  share_refresh(poll->address, poll->width);
  if (on_device(poll->address)) store_read(&found, poll->address, poll->width);
  else memcpy(&found, (void *)poll->address, poll->width);
  switch (poll->test) {
  case CU_STREAM_WAIT_VALUE_GEQ: return (int64_t)((found - poll->value) << spare) >= 0;
  case CU_STREAM_WAIT_VALUE_EQ: return found == poll->value;
  case CU_STREAM_WAIT_VALUE_AND: return found & poll->value;
  default: return ~(found | poll->value) << spare;
  }
}

static bool step(void *data) {
  MACHINE_LOCKED;
  struct poll *poll = data;
  bool waits = !holds(poll);
  me()->polls += waits - poll->counted;
  return !(poll->counted = waits);
}

static int wait_value(CUstream stream, uintptr_t address, uint64_t value, unsigned width, unsigned flags) {
  if (range_at(address).kind == PAGEABLE || address % width || !range_holds(address, width))
    return CUDA_ERROR_INVALID_VALUE;
  struct poll *poll = host_new(sizeof *poll);
  *poll = (struct poll){.address = address, .value = value, .width = width, .test = flags & 3};
  int code = submit(stream, (struct work){.kind = EXCHANGE, .to = (uintptr_t)poll, .owned = poll, .step = step});
  if (code) free(poll);
  return code;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr to, cuuint32_t value, UNUSED unsigned flags) {
  return write_value(stream, to, value, 4);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr to, cuuint64_t value, UNUSED unsigned flags) {
  return write_value(stream, to, value, 8);
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return wait_value(stream, address, value, 4, flags);
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned flags) {
  return wait_value(stream, address, value, 8, flags);
}
