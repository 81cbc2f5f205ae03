/* What each kind of work does to memory, to the context and to the trace. */
#include "model.h"

static uintptr_t kept;

/* A buffer that a kernel was handed reads as zeros wherever it is not known. They are a safer guess than the
 * buffer's last tenant, which the host would take for a token id or a size. */
static void copy_from_device(uintptr_t to, uintptr_t from, size_t size) {
  if (from == kept) kept = 0;
  bool handed = store_handed(from), device = on_device(to), known;
  /* The copy commits the host's pages, unless they were counted as pinned. */
  size_t fresh = range_at(to).kind == PAGEABLE ? size : 0;
  budget_charge(fresh);
  for (size_t step; size; to += step, from += step, size -= step) {
    step = known_run(from, size, &known);
    if (handed && !known) device ? store_fill(to, 0, step) : (void)memset((void *)to, 0, step);
    else device ? store_copy(to, from, step) : store_read((void *)to, from, step);
    if (device) known_set(to, step, known);
    else if (!known) trace_guess();
  }
  budget_refund(fresh);
}

static void copy(uintptr_t to, uintptr_t from, size_t size) {
  if (on_device(from)) copy_from_device(to, from, size);
  else if (!on_device(to)) memmove((void *)to, (const void *)from, size);
  else {
    store_write(to, (const void *)from, size);
    known_set(to, size, true);
  }
}

static void fill(uintptr_t to, uint64_t value, unsigned width, size_t size) {
  uint8_t pattern[4096];
  for (size_t i = 0; i < MIN(size, sizeof pattern); i++) pattern[i] = value >> i % width * 8;
  bool device = on_device(to);
  if (device) known_set(to, size, true);
  if (device && !memcmp(pattern, pattern + 1, width - 1)) {
    store_fill(to, pattern[0], size);
    return;
  }
  for (size_t step; (step = MIN(size, sizeof pattern)); to += step, size -= step) {
    if (device) store_write(to, pattern, step);
    else memcpy((void *)to, pattern, step);
  }
}

static void change_memory(const struct work *work) {
  bool doubts = work->kind == DOUBT || work->kind == HAND;
  size_t size = doubts ? range_room(work->to, work->size) : work->size;
  bool was_known = share_refresh(work->to, size);
  if (work->kind == COPY) share_refresh(work->from, size), copy(work->to, work->from, size);
  if (work->kind == FILL) fill(work->to, work->value, work->width, size);
  if (doubts) known_set(work->to, size, false);
  if (work->kind == HAND && work->to >> 9 != kept >> 9) store_hand(work->to);
  if (was_known || (!doubts && known_any(work->to, size))) share_publish(work->to, size, !doubts);
}

int perform(const struct work *work) {
  /* A callback may wait for another thread that is about to call CUDA, so it runs without the lock. */
  if (work->kind == CALL) {
    work->function((void *)work->to);
    return cudaSuccess;
  }
  LOCKED;
  if (work->kind <= HAND) change_memory(work);
  if (work->kind == KEEP) kept = work->to;
  if (work->kind == LATER) work->function((void *)work->to);
  if (work->kind == LAUNCH && !work->contained) shares_doubt_own();
  if (work->kind != TRAP) return cudaSuccess;
  /* Hardware reports this a little later, at the latest when the program next waits. */
  return context_fail(
      refuse(cudaErrorLaunchFailure, "trap", work->kernel, "its code for sm_%u always traps", (unsigned)work->value));
}
