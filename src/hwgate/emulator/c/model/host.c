/* The host's real memory, and the budget that limits how much of it device data may take. */
#include "model.h"

static size_t touched;

void budget_charge(size_t size) {
  LOCKED;
  if (size <= gpu()->touch_budget - touched) {
    touched += size;
    return;
  }
  char detail[160];
  snprintf(detail, sizeof detail, "the program needs more than the budget of %zu MiB of real memory",
           gpu()->touch_budget >> 20);
  over_budget(detail);
}

bool budget_allows(size_t size) {
  LOCKED;
  size_t share = gpu()->touch_budget / 4 * 3;
  return touched <= share && size <= share - touched;
}

void budget_refund(size_t size) {
  LOCKED;
  touched -= size;
}

void *host_new(size_t size) {
  void *memory = calloc(1, size);
  if (!memory) over_budget("the host refused an allocation");
  return memory;
}

void *host_resize(void *old, size_t size) {
  void *memory = realloc(old, size);
  if (!memory) over_budget("the host refused an allocation");
  return memory;
}
