/* Which bytes of device memory hold what a GPU would hold: those that the host put there, and that no kernel
 * can have written since. Callers hold the lock. */
#include "model.h"

/* Sorted by address. No two overlap or touch. */
static struct span {
  uintptr_t start, end;
} *spans;
static size_t count, capacity;

/* The index of the first span that ends at `address` or after it. */
static size_t search(uintptr_t address) {
  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (spans[middle].end < address) low = middle + 1;
    else high = middle;
  }
  return low;
}

void known_set(uintptr_t start, size_t size, bool known) {
  if (!size) return;
  uintptr_t end = start + size;
  size_t first = search(start), last = first, kept = 0;
  while (last < count && spans[last].start <= end) last++;
  struct span whole = {start, end}, parts[2];
  if (first < last) whole = (struct span){MIN(start, spans[first].start), MAX(end, spans[last - 1].end)};
  if (known) parts[kept++] = whole;
  if (!known && whole.start < start) parts[kept++] = (struct span){whole.start, start};
  if (!known && end < whole.end) parts[kept++] = (struct span){end, whole.end};
  if (count == capacity) spans = host_resize(spans, (capacity = capacity * 2 + 64) * sizeof *spans);
  memmove(spans + first + kept, spans + last, (count - last) * sizeof *spans);
  memcpy(spans + first, parts, kept * sizeof *spans);
  count = count - (last - first) + kept;
}

size_t known_run(uintptr_t start, size_t size, bool *known) {
  size_t at = search(start + 1);
  *known = at < count && spans[at].start <= start;
  return at == count ? size : MIN(size, (*known ? spans[at].end : spans[at].start) - start);
}

bool known_any(uintptr_t start, size_t size) {
  bool known;
  return known_run(start, size, &known) < size || known;
}
