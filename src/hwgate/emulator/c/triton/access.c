/* Loads, stores and atomics. Their inputs all have the same number of lanes. */
#include "triton.h"

/* How many lanes from `first` on, in whole groups, are live and lie side by side. */
static size_t row_length(const uint64_t *addresses, const uint32_t *live, size_t first, size_t count, unsigned size) {
  size_t end = first;
  for (uint64_t next = addresses[first]; end + GROUP <= count; end += GROUP, next += GROUP * size) {
    if (addresses[end + GROUP - 1] != next + (GROUP - 1) * size) break;
    uint64_t broken = 0;
    for (size_t i = 0; i < GROUP; i++) broken |= (addresses[end + i] ^ (next + i * size)) | !live[end + i];
    if (broken) break;
  }
  return end - first;
}

static bool load_row(struct tile *out, size_t first, size_t count, uint64_t address, unsigned size, void *room) {
  void *lanes = (char *)out->lanes + first * out->width;
  bool known, all_known = memory_load(size < 4 ? room : lanes, address, count * size);
  if (size == 1)
    for (size_t i = 0; i < count; i++) ((uint32_t *)lanes)[i] = ((const uint8_t *)room)[i];
  if (size == 2)
    for (size_t i = 0; i < count; i++) ((uint32_t *)lanes)[i] = ((const uint16_t *)room)[i];
  for (size_t at = 0, step; !all_known && at < count * size; at += step) {
    step = known_run(address + at, count * size - at, &known);
    if (!known) memset(out->doubts + first + at / size, 1, (at + step + size - 1) / size - at / size);
  }
  return all_known;
}

/* A transposed tile has its columns side by side in memory. Gives false unless it is one, and wholly known. */
static bool load_columns(struct tile *out, size_t columns, const uint64_t *addresses, const uint32_t *live,
                         unsigned size, char *room) {
  size_t rows = out->count / columns;
  if (rows < GROUP || size > 4 || addresses[columns] != addresses[0] + size) return false;
  uint64_t broken = 0;
  for (size_t i = columns; i < out->count; i++)
    broken |= (addresses[i] ^ (addresses[i - columns] + size)) | (live[i] ^ live[i - columns]);
  if (broken) return false;
  for (size_t column = 0; column < columns; column++)
    if (!live[column]) memset(room + column * rows * size, 0, rows * size);
    else if (!memory_load(room + column * rows * size, addresses[column], rows * size)) return false;
  uint32_t *restrict lanes = out->lanes;
#define TRANSPOSE(T)                    \
  for (size_t row = 0; row < rows; row++) \
    for (size_t column = 0; column < columns; column++) *lanes++ = ((const T *)room)[column * rows + row]
  if (size == 1) TRANSPOSE(uint8_t);
  else if (size == 2) TRANSPOSE(uint16_t);
  else TRANSPOSE(uint32_t);
  return true;
}

static bool plainly_known(const struct step *step, const uint32_t *live) {
  return step->in[0]->state == KNOWN && step->in[1]->state == KNOWN && live == step->in[1]->lanes;
}

/* A lane that is masked off gives a known zero. One that could not be read is unknown. */
static void doubt_unread(struct run *run, const struct step *step, const uint32_t *live) {
  size_t count = step->out->count;
  const uint8_t *a = tile_doubts(step->in[0], count, run->scratch[0]);
  const uint8_t *b = tile_doubts(step->in[1], count, run->scratch[1]);
  const uint32_t *mask = step->in[1]->lanes;
  uint8_t *restrict doubts = step->out->doubts;
  for (size_t i = 0; i < count; i++) doubts[i] |= b[i] | ((mask[i] != 0) & (a[i] | !live[i]));
}

/* In a sample, an access that is wholly unknown has nothing to check. */
static bool hidden(const struct run *run, const struct step *step) {
  if (step->out) step->out->state = UNKNOWN;
  return run->sampling && (step->in[0]->state == UNKNOWN || step->in[1]->state == UNKNOWN);
}

void step_load(struct run *run, const struct step *step) {
  if (hidden(run, step)) return;
  const uint32_t *live = bounds_check(run, step);
  if (run->ending || (run->sampling && !(step->flags & FETCHED))) return;
  struct tile *out = step->out;
  const uint64_t *addresses = step->in[0]->lanes;
  unsigned size = step->data[0];
  out->state = KNOWN;
  size_t columns = *NEXT_LIST(step->data + 1);
  if (plainly_known(step, live) && load_columns(out, columns, addresses, live, size, run->scratch[2])) return;
  bool known = true;
  memset(out->doubts, 0, out->count);
  for (size_t at = 0, length; at < out->count; at += length) {
    length = row_length(addresses, live, at, out->count, size);
    /* Lanes that left their buffer may be in two allocations. */
    if (length && live == step->in[1]->lanes) known &= load_row(out, at, length, addresses[at], size, run->scratch[2]);
    else known &= lines_gather(out, at, length = length ?: MIN(GROUP, out->count - at), addresses, live, size);
  }
  if (!plainly_known(step, live)) doubt_unread(run, step, live), known = false;
  if (!known) tile_settle(out);
}

static bool doubted(const struct run *run, const struct step *step) {
  EACH(index, step->data + 1)
    if (run->origins[*index].doubted) return true;
  return run->blind;
}

/* Checks a store or an atomic, and doubts what it might have hit instead. Gives its live lanes, or null. */
static const uint32_t *begin_writing(struct run *run, const struct step *step) {
  run->busy |= step->in[0]->state != KNOWN || step->in[1]->state != KNOWN;
  if (hidden(run, step)) return NULL;
  const uint32_t *live = bounds_check(run, step), *mask = step->in[1]->lanes;
  const uint64_t *addresses = step->in[0]->lanes;
  size_t count = step->in[0]->count;
  for (size_t i = 0; i < count && !run->busy; i++) run->busy = mask[i];
  if (run->ending || run->sampling) return NULL;
  if (plainly_known(step, live)) return live;
  const uint8_t *a = tile_doubts(step->in[0], count, run->scratch[0]);
  const uint8_t *b = tile_doubts(step->in[1], count, run->scratch[1]);
  for (size_t i = 0; i < count; i++)
    if (a[i] && (mask[i] || b[i])) origins_doubt(run, step->data + 1);
    else if (b[i] && !mask[i])
      EACH(index, step->data + 1) {
        struct buffer buffer = run->origins[*index].buffer;
        if (!buffer.size || addresses[i] - buffer.start < buffer.size) {
          memory_doubt(addresses[i], range_room(addresses[i], step->data[0]));
          lines_drop(addresses[i], step->data[0]);
        }
      }
  return live;
}

static void put(uint64_t address, const void *from, size_t size, bool known) {
  memory_store(address, from, size, known);
  lines_drop(address, size);
}

void step_store(struct run *run, const struct step *step) {
  const uint32_t *live = begin_writing(run, step);
  if (!live) return;
  const struct tile *values = step->in[2];
  const uint64_t *addresses = step->in[0]->lanes;
  const uint32_t *words = values->lanes;
  size_t count = values->count, size = step->data[0];
  const uint8_t *a = tile_doubts(values, count, run->scratch[0]), *b = tile_doubts(step->in[1], count, run->scratch[1]);
  bool certain = !doubted(run, step), inside = live == step->in[1]->lanes;
  bool alike = values->state != MIXED && step->in[1]->state != MIXED;
  void *bytes = size < 4 ? run->scratch[2] : values->lanes;
  if (size == 1)
    for (size_t i = 0; i < count; i++) ((uint8_t *)bytes)[i] = words[i];
  if (size == 2)
    for (size_t i = 0; i < count; i++) ((uint16_t *)bytes)[i] = words[i];
  for (size_t at = 0, end; at < count; at = end) {
    end = at + 1;
    if (!live[at]) continue;
    if (inside && alike) end = MAX(end, at + row_length(addresses, live, at, count, size));
    while (inside && end < count && live[end] && addresses[end] == addresses[end - 1] + size &&
           (a[end] | b[end]) == (a[at] | b[at]))
      end++;
    put(addresses[at], (char *)bytes + at * size, (end - at) * size, certain && !a[at] && !b[at]);
  }
}

/* Lanes take their turns in order. The primitive gives the new value from the old one and the other inputs. */
void step_atomic(struct run *run, const struct step *step) {
  const uint32_t *live = begin_writing(run, step);
  if (!live) return;
  struct tile *out = step->out;
  const struct tile *second = step->in[3] ?: step->in[2];
  const uint64_t *addresses = step->in[0]->lanes;
  const uint8_t *a = tile_doubts(step->in[1], out->count, run->scratch[1]);
  const uint8_t *b = tile_doubts(step->in[2], out->count, run->scratch[2]);
  const uint8_t *c = tile_doubts(second, out->count, run->scratch[3]);
  bool certain = !doubted(run, step);
  static uint64_t old[GROUP], x[GROUP], y[GROUP], new[GROUP];
  for (size_t i = 0; i < out->count; i++) {
    *old = 0, *x = tile_lane(step->in[2], i), *y = tile_lane(second, i);
    out->doubts[i] = live[i] && !memory_load(old, addresses[i], step->data[0]);
    memcpy((char *)out->lanes + i * out->width, old, out->width);
    if (!live[i]) continue;
    step->apply(new, old, x, y, 1);
    put(addresses[i], new, step->data[0], certain && !(out->doubts[i] | a[i] | b[i] | c[i]));
  }
  doubt_unread(run, step, live);
  tile_settle(out);
}
