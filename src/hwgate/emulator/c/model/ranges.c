/* The table of allocations, sorted by address. */
#include "model.h"

static struct range *ranges;
static size_t count, capacity;

/* The index of the first range that ends after `address`. */
static size_t search(uintptr_t address) {
  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (ranges[middle].start + ranges[middle].size <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

bool range_add(struct range range) {
  LOCKED;
  size_t at = search(range.start);
  if (range.size > UINTPTR_MAX - range.start) return false;
  if (at < count && ranges[at].start < range.start + range.size) return false;
  if (count == capacity) ranges = host_resize(ranges, (capacity = capacity * 2 + 64) * sizeof *ranges);
  memmove(ranges + at + 1, ranges + at, (count++ - at) * sizeof *ranges);
  ranges[at] = range;
  return true;
}

void range_remove(uintptr_t start) {
  LOCKED;
  size_t at = search(start);
  memmove(ranges + at, ranges + at + 1, (--count - at) * sizeof *ranges);
}

struct range range_at(uintptr_t address) {
  LOCKED;
  size_t at = search(address);
  return at < count && ranges[at].start <= address ? ranges[at] : (struct range){.kind = PAGEABLE};
}

bool on_device(uintptr_t address) {
  enum kind kind = range_at(address).kind;
  return kind == DEVICE || kind == MAPPED || kind == OPENED;
}

/* Only virtual-memory mappings join up. */
size_t range_room(uintptr_t address, size_t size) {
  LOCKED;
  size_t at = search(address);
  if (at == count || ranges[at].start > address) return 0;
  for (const struct range *range = ranges + at;; range++) {
    uintptr_t end = range->start + range->size;
    bool touches = range + 1 < ranges + count && range[1].start == end;
    if (size <= end - address || !touches || range->kind != MAPPED || range[1].kind != MAPPED)
      return MIN(size, end - address);
  }
}

bool range_holds(uintptr_t address, size_t size) { return range_room(address, size) == size; }
