/* What each kind of work does to memory, to the context and to the trace. */
#include "model.h"

int perform(const struct work *work) {
  /* A callback may wait for another thread that is about to call CUDA, so it runs without the lock. */
  if (work->kind == CALL || work->kind == OPERATOR) {
    work->function((void *)work->to);
    return cudaSuccess;
  }
  LOCKED;
  if (work->kind == COPY) memory_copy(work->to, work->from, work->size, work->place);
  if (work->kind == FILL) memory_fill(work->to, work->value, work->width, work->size, true);
  if (work->kind == DOUBT) memory_doubt(work->to, work->size);
  if (work->kind == LATER || work->kind == COMPUTE) work->function((void *)work->to);
  if (work->kind == LAUNCH && !work->contained) shares_doubt_own();
  if (work->kind != TRAP) return cudaSuccess;
  /* Hardware reports this a little later, at the latest when the program next waits. */
  return context_fail(
      refuse(cudaErrorLaunchFailure, "trap", work->kernel, "its code for sm_%u always traps", (unsigned)work->value));
}
