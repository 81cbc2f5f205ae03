/* Steps that work lane by lane. Each input has as many lanes as the result, or is a scalar. */
#include "triton.h"

enum { CHUNK = 256 };

static void compute(const struct step *step) {
  const struct tile *out = step->out, *in[3];
  bool scalars = false;
  for (int i = 0; i < 3; i++) {
    in[i] = step->in[i] ?: in[0];
    scalars |= in[i]->count != out->count;
  }
  if (!scalars) {
    step->apply(out->lanes, in[0]->lanes, in[1]->lanes, in[2]->lanes, out->count);
    return;
  }
  /* A scalar is spread over one chunk, which then serves for all of them. */
  static uint64_t spread[3][CHUNK] __attribute__((aligned(64)));
  const char *from[3];
  size_t stride[3], filled = MIN(CHUNK, (out->count + GROUP - 1) / GROUP * GROUP);
  for (int i = 0; i < 3; i++) {
    from[i] = in[i]->lanes, stride[i] = in[i]->count == 1 ? 0 : in[i]->width;
    if (stride[i] || !step->in[i]) continue;
    uint64_t word = in[i]->width == 8 ? *(const uint64_t *)from[i] : *(const uint32_t *)from[i] * 0x100000001u;
    for (size_t at = 0, words = filled * in[i]->width / 8; at < words; at++) spread[i][at] = word;
    from[i] = (const char *)spread[i];
  }
  for (size_t at = 0; at < out->count; at += CHUNK)
    step->apply((char *)out->lanes + at * out->width, from[0] + at * stride[0], from[1] + at * stride[1],
                from[2] + at * stride[2], MIN(CHUNK, out->count - at));
}

static enum knowledge worst(const struct step *step) {
  enum knowledge state = KNOWN;
  for (int i = 0; i < 3 && step->in[i]; i++) state = MAX(state, step->in[i]->state);
  return state;
}

/* Says whether the lanes are needed: a sample has no use for guesses. */
static bool inherit(const struct run *run, const struct step *step) {
  struct tile *out = step->out;
  if ((out->state = worst(step)) == MIXED) {
    uint8_t *restrict doubts = memset(out->doubts, 0, out->count);
    for (int i = 0; i < 3 && step->in[i]; i++) {
      const uint8_t *restrict more = step->in[i]->doubts;
      if (step->in[i]->state == MIXED)
        for (size_t at = 0, end = out->count; at < end; at++) doubts[at] |= more[at];
    }
    tile_settle(out);
  }
  return out->state != UNKNOWN || !run->sampling;
}

void step_lanewise(struct run *run, const struct step *step) {
  if (inherit(run, step)) compute(step);
}

static const uint8_t *doubts_of(struct run *run, const struct step *step, int input) {
  return tile_doubts(step->in[input], step->out->count, run->scratch[input]);
}

/* With a known condition, a lane is as known as the side that was chosen. */
void step_select(struct run *run, const struct step *step) {
  struct tile *out = step->out;
  const struct tile *condition = step->in[0];
  if (worst(step) == KNOWN || condition->state == UNKNOWN) return step_lanewise(run, step);
  const uint8_t *a = doubts_of(run, step, 0), *b = doubts_of(run, step, 1), *c = doubts_of(run, step, 2);
  const uint32_t *chosen = condition->lanes;
  for (size_t i = 0, moves = condition->count > 1; i < out->count; i++)
    out->doubts[i] = a[i] | (chosen[i * moves] ? b[i] : c[i]);
  tile_settle(out);
  compute(step);
}

/* One known side that is `decisive` settles a lane, as a known bound does in a mask. */
static void logic(struct run *run, const struct step *step, uint32_t decisive) {
  struct tile *out = step->out;
  if (step->in[0]->state == step->in[1]->state && worst(step) != MIXED) return step_lanewise(run, step);
  const uint8_t *a = doubts_of(run, step, 0), *b = doubts_of(run, step, 1);
  const uint32_t *x = step->in[0]->lanes, *y = step->in[1]->lanes;
  size_t x_moves = step->in[0]->count > 1, y_moves = step->in[1]->count > 1;
  compute(step);
  uint32_t *lanes = out->lanes;
  for (size_t i = 0; i < out->count; i++) {
    bool decided = (!a[i] & (x[i * x_moves] == decisive)) | (!b[i] & (y[i * y_moves] == decisive));
    out->doubts[i] = (a[i] | b[i]) & !decided;
    /* In a sample, an unknown lane may hold any bits. */
    lanes[i] &= 1;
  }
  tile_settle(out);
}

void step_both(struct run *run, const struct step *step) { logic(run, step, 0); }
void step_either(struct run *run, const struct step *step) { logic(run, step, 1); }

#define CALL(F)                                                                                         \
  for (size_t i = 0; i < out->count; i++) {                                                             \
    F x = ((const F *)a->lanes)[a->count > 1 ? i : 0];                                                  \
    ((F *)out->lanes)[i] = b ? ((F(*)(F, F))step->function)(x, ((const F *)b->lanes)[b->count > 1 ? i : 0]) \
                             : ((F(*)(F))step->function)(x);                                            \
  }

void step_library(struct run *run, const struct step *step) {
  const struct tile *out = step->out, *a = step->in[0], *b = step->in[1];
  if (!inherit(run, step)) return;
  if (out->width == 8) CALL(double)
  else CALL(float)
}

/* The data are the low and high halves of the first lane, and what each further lane adds. */
void step_constant(UNUSED struct run *run, const struct step *step) {
  struct tile *out = step->out;
  uint64_t value = (uint32_t)step->data[0] | (uint64_t)step->data[1] << 32;
  for (size_t i = 0; i < out->count; i++, value += step->data[2])
    if (out->width == 8) ((uint64_t *)out->lanes)[i] = value;
    else ((uint32_t *)out->lanes)[i] = value;
  out->state = KNOWN;
}

void step_unsupported(struct run *run, const struct step *step) {
  trace_once("uncomputed", run->program->name, step->text);
  tile_forget(step->out);
}
