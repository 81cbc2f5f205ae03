/* Memory as a kernel sees it: the device's, which may be shared with other processes, and pinned host memory.
 * The host reads pinned memory unseen, so that counts as known. Callers hold the lock. */
#include "model.h"

bool memory_load(void *to, uintptr_t from, size_t size) {
  if (!on_device(from)) return memcpy(to, (const void *)from, size), true;
  share_refresh(from, size);
  store_read(to, from, size);
  return known_all(from, size);
}

void memory_store(uintptr_t to, const void *from, size_t size, bool known) {
  if (!on_device(to)) {
    memcpy((void *)to, from, size);
    if (!known) trace_unknown_read("a kernel's write to pinned memory");
    return;
  }
  share_refresh(to, size);
  store_write(to, from, size);
  known_set(to, size, known);
  share_publish(to, size, true);
}

void memory_fill(uintptr_t to, uint64_t value, unsigned width, size_t size, bool known) {
  uint8_t pattern[4096];
  for (size_t i = 0; i < MIN(size, width); i++) pattern[i] = value >> i * 8;
  if (on_device(to) && !memcmp(pattern, pattern + 1, MIN(size, width) - (size > 0))) {
    bool was_known = share_refresh(to, size);
    store_fill(to, value, size);
    known_set(to, size, known);
    if (known || was_known) share_publish(to, size, true);
    return;
  }
  for (size_t i = width; i < MIN(size, sizeof pattern); i++) pattern[i] = pattern[i - width];
  for (size_t step; (step = MIN(size, sizeof pattern)); to += step, size -= step) memory_store(to, pattern, step, known);
}

void memory_doubt(uintptr_t start, size_t size) {
  if (!on_device(start)) return;
  size = range_room(start, size);
  bool was_known = share_refresh(start, size);
  known_set(start, size, false);
  if (was_known) share_publish(start, size, false);
}

void memory_copy(uintptr_t to, uintptr_t from, size_t size, const char *place) {
  if (!on_device(from)) return memory_store(to, (const void *)from, size, true);
  if (!on_device(to)) {
    /* The copy commits the host's pages, unless they were counted as pinned. */
    size_t fresh = range_at(to).kind == PAGEABLE ? size : 0;
    budget_charge(fresh);
    if (!memory_load((void *)to, from, size)) trace_unknown_read(place);
    return budget_refund(fresh);
  }
  bool was_known = share_refresh(to, size), known;
  share_refresh(from, size);
  store_copy(to, from, size);
  for (size_t done = 0, step; done < size; done += step)
    step = known_run(from + done, size - done, &known), known_set(to + done, step, known);
  if (was_known || known_any(to, size)) share_publish(to, size, true);
}
