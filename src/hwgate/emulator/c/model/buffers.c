/* Where tensors begin and end. Torch keeps many in one allocation, and says so through inside/values/.
 * It does not say when one is freed, so an entry lasts until its memory is used again. Callers hold the lock. */
#include "model.h"

/* Sorted by address. No two overlap. */
static struct buffer *buffers;
static size_t count, capacity;

/* The index of the first buffer that ends after `address`. */
static size_t search(uintptr_t address) {
  size_t low = 0, high = count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (buffers[middle].start + buffers[middle].size <= address) low = middle + 1;
    else high = middle;
  }
  return low;
}

static void replace(struct buffer place, size_t added) {
  size_t first = search(place.start), last = first;
  while (last < count && buffers[last].start < place.start + place.size) last++;
  if (count == capacity) buffers = host_resize(buffers, (capacity = capacity * 2 + 64) * sizeof *buffers);
  if (last != first + added) memmove(buffers + first + added, buffers + last, (count - last) * sizeof *buffers);
  if (added) buffers[first] = place;
  count = count - (last - first) + added;
}

void buffer_add(struct buffer buffer) { replace(buffer, 1); }
void buffers_remove(struct buffer place) { replace(place, 0); }

struct buffer buffer_at(uintptr_t address) {
  size_t at = search(address);
  if (at < count && buffers[at].start <= address) return buffers[at];
  uintptr_t start = range_at(address).start;
  return (struct buffer){start, start ? range_room(start, SIZE_MAX) : 0};
}
