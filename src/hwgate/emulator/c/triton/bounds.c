/* Decides what an access outside its buffer would do on a GPU. Nothing that rests on an unknown value is a fault. */
#include "triton.h"
#include <inttypes.h>

/* The driver maps allocations in pages of this size and packs them together, so a near miss usually passes. */
enum { NEAR = 2 << 20 };

static bool holds(struct buffer buffer, uint64_t address, unsigned size) {
  return buffer.size >= size && address - buffer.start <= buffer.size - size;
}

static uint64_t distance(uint64_t start, uint64_t size, uint64_t address) {
  return address < start ? start - address : address - start < size ? 0 : address - start - size + 1;
}

/* Whether the offset is what int32 arithmetic makes of one that lies in the buffer. */
static bool wrapped(const struct origin *origin, uint64_t address, unsigned size) {
  uint64_t room = origin->buffer.start + origin->buffer.size - origin->value;
  return origin->buffer.size && address < origin->value && room > INT32_MAX &&
         (address - origin->value) % ((uint64_t)size << 32) < room;
}

static bool faults(const struct origin *origin, uint64_t address, unsigned size) {
  struct range own = range_at(origin->value);
  if (own.kind != PAGEABLE && distance(own.start, own.size, address) <= NEAR) return false;
  return range_at(address).kind == PAGEABLE || wrapped(origin, address, size);
}

static void report(struct run *run, const struct step *step, const struct origin *origin, uint64_t address,
                   bool fault) {
  char detail[512];
  unsigned size = step->data[0];
  const char *what = step->out && !step->in[2] ? "load" : step->out ? "atomic" : "store";
  if (origin->buffer.size)
    snprintf(detail, sizeof detail, "%s at %s: byte offset %" PRId64 " from `%s`, whose buffer has %" PRIu64
             " bytes from there%s", what, step->text, (int64_t)(address - origin->value), origin->name,
             origin->buffer.start + origin->buffer.size - origin->value,
             wrapped(origin, address, size) ? " (an int32 overflow gives this offset)" : "");
  else
    snprintf(detail, sizeof detail, "%s at %s: address %#" PRIx64 " from `%s`, which is in no allocation", what,
             step->text, address, origin->name);
  if (!fault) return trace_once("overrun", run->program->name, detail);
  context_fail(refuse(cudaErrorIllegalAddress, "illegal_address", run->program->name, "%s", detail));
  run->ending = FAULTED;
}

static const struct origin *nearest(const struct run *run, const int32_t *list, uint64_t address) {
  const struct origin *best = NULL;
  uint64_t least = UINT64_MAX;
  EACH(index, list) {
    const struct origin *origin = run->origins + *index;
    uint64_t gap = distance(origin->buffer.start, origin->buffer.size, address);
    if (!best || gap < least) best = origin, least = gap;
  }
  return best;
}

static const uint32_t *check_each(struct run *run, const struct step *step) {
  const uint64_t *addresses = step->in[0]->lanes;
  const uint32_t *mask = step->in[1]->lanes;
  size_t count = step->in[0]->count;
  unsigned size = step->data[0];
  const uint8_t *a = tile_doubts(step->in[0], count, run->scratch[0]);
  const uint8_t *b = tile_doubts(step->in[1], count, run->scratch[1]);
  uint32_t *live = memset(run->scratch[4], 0, count * sizeof *live);
  bool warned = false;
  for (size_t i = 0; i < count && !run->ending; i++) {
    if (!mask[i]) continue;
    const struct origin *origin = nearest(run, step->data + 1, addresses[i]);
    if ((live[i] = holds(origin->buffer, addresses[i], size))) continue;
    bool anywhere = !origin->value && origin >= run->origins + run->program->argument_count;
    bool certain = !a[i] && !b[i] && !run->blind;
    if (certain || anywhere) live[i] = range_holds(addresses[i], size);
    if (!certain || (anywhere && live[i])) continue;
    bool fault = faults(origin, addresses[i], size);
    if (fault || !warned) report(run, step, origin, addresses[i], fault);
    warned = true;
  }
  return live;
}

const uint32_t *bounds_check(struct run *run, const struct step *step) {
  const uint64_t *addresses = step->in[0]->lanes;
  const uint32_t *mask = step->in[1]->lanes;
  unsigned size = step->data[0];
  EACH(index, step->data + 1) {
    struct buffer buffer = run->origins[*index].buffer;
    if (buffer.size < size) continue;
    /* The top bit is set for an address before the first or after the last. */
    uint64_t outside = 0, last = buffer.start + buffer.size - size;
    for (size_t i = 0, count = step->in[0]->count; i < count; i++)
      outside |= ((addresses[i] - buffer.start) | (last - addresses[i])) & -(uint64_t)(mask[i] != 0);
    if (!(outside >> 63)) return mask;
  }
  return check_each(run, step);
}

void step_assert(struct run *run, const struct step *step) {
  const struct tile *in = step->in[0];
  if (run->blind || in->state == UNKNOWN) return;
  const uint32_t *holds_in = in->lanes;
  for (size_t i = 0; i < in->count; i++)
    if (!holds_in[i] && (in->state == KNOWN || !in->doubts[i])) {
      context_fail(refuse(cudaErrorAssert, "assert", run->program->name, "%s", step->text));
      run->ending = FAULTED;
      return;
    }
}
