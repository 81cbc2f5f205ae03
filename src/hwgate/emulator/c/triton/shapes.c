/* Steps that move lanes, and their doubts with them. */
#include "triton.h"

static size_t bytes_of(const struct tile *tile) { return (size_t)tile->count * tile->width; }

void step_copy(UNUSED struct run *run, const struct step *step) {
  struct tile *out = step->out;
  const struct tile *in = step->in[0];
  memcpy(out->lanes, in->lanes, bytes_of(out));
  if ((out->state = in->state) == MIXED) memcpy(out->doubts, in->doubts, out->count);
}

/* `axes` holds a size and a stride for each of `rank` axes, and there are at least two. */
#define STRIDED(name, T)                                                                  \
  static T *name(T *restrict to, const T *restrict from, const int32_t *axes, int rank) { \
    size_t rows = axes[0], size = axes[2];                                                \
    ptrdiff_t pitch = axes[1], stride = axes[3];                                          \
    for (size_t row = 0; row < rows; row++, from += pitch) {                              \
      if (rank > 2) {                                                                     \
        to = name(to, from, axes + 2, rank - 1);                                          \
        continue;                                                                         \
      }                                                                                   \
      if (stride == 1) memcpy(to, from, size * sizeof *to);                               \
      else if (!stride)                                                                   \
        for (size_t i = 0; i < size; i++) to[i] = *from;                                  \
      else                                                                                \
        for (size_t i = 0; i < size; i++) to[i] = from[(ptrdiff_t)i * stride];            \
      to += size;                                                                         \
    }                                                                                     \
    return to;                                                                            \
  }
STRIDED(strided_bytes, uint8_t)
STRIDED(strided_words, uint32_t)
STRIDED(strided_longs, uint64_t)

/* Broadcasts, transposes and slices. The data are the first lane, then the list of sizes and strides. */
void step_strided(struct run *run, const struct step *step) {
  struct tile *out = step->out;
  const struct tile *in = step->in[0];
  const int32_t first = step->data[0], rank = step->data[1] / 2, *axes = step->data + 2;
  if ((out->state = in->state) == UNKNOWN && run->sampling) return;
  if (out->width == 8) strided_longs(out->lanes, (const uint64_t *)in->lanes + first, axes, rank);
  else strided_words(out->lanes, (const uint32_t *)in->lanes + first, axes, rank);
  if (in->state != MIXED) return;
  strided_bytes(out->doubts, in->doubts + first, axes, rank);
  tile_settle(out);
}

void step_concat(struct run *run, const struct step *step) {
  struct tile *out = step->out;
  const struct tile *a = step->in[0], *b = step->in[1];
  memcpy(mempcpy(out->lanes, a->lanes, bytes_of(a)), b->lanes, bytes_of(b));
  if ((out->state = a->state == b->state ? a->state : MIXED) != MIXED) return;
  memcpy(out->doubts, tile_doubts(a, a->count, run->scratch[0]), a->count);
  memcpy(out->doubts + a->count, tile_doubts(b, b->count, run->scratch[0]), b->count);
}

/* The second input numbers lanes of the first. What a GPU gives for a lane that is not there is unknown. */
void step_gather(struct run *run, const struct step *step) {
  struct tile *out = step->out;
  const struct tile *from = step->in[0];
  const uint32_t *lanes = step->in[1]->lanes;
  const uint8_t *a = tile_doubts(from, from->count, run->scratch[0]);
  const uint8_t *b = tile_doubts(step->in[1], out->count, run->scratch[1]);
  for (size_t i = 0; i < out->count; i++) {
    size_t lane = lanes[i] % from->count;
    if (out->width == 8) ((uint64_t *)out->lanes)[i] = ((const uint64_t *)from->lanes)[lane];
    else ((uint32_t *)out->lanes)[i] = ((const uint32_t *)from->lanes)[lane];
    out->doubts[i] = a[lane] | b[i] | (lane != lanes[i]);
  }
  tile_settle(out);
}

void step_histogram(UNUSED struct run *run, const struct step *step) {
  struct tile *out = step->out;
  const struct tile *in = step->in[0];
  const uint32_t *values = in->lanes;
  uint32_t *bins = memset(out->lanes, 0, bytes_of(out));
  for (size_t i = 0; i < in->count; i++)
    if (values[i] < out->count) bins[values[i]]++;
  out->state = in->state == KNOWN ? KNOWN : UNKNOWN;
}
