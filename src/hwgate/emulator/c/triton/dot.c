/* Matrix products. The inputs have the type of the sum, and the data are the fields of `struct product`. */
#include "triton.h"

struct product {
  int32_t batch, rows, columns, depth, integers;
};

#define PLAIN(name, T)                                                                            \
  static void name(T *restrict sum, const T *restrict a, const T *restrict b, struct product p) { \
    for (size_t row = 0; row < (size_t)p.rows; row++, sum += p.columns)                           \
      for (size_t k = 0; k < (size_t)p.depth; k++, a++)                                           \
        for (size_t i = 0; i < (size_t)p.columns; i++) sum[i] += *a * b[k * p.columns + i];       \
  }
PLAIN(plain_integers, uint32_t)
PLAIN(plain_floats, float)
PLAIN(plain_doubles, double)

/* Eight vectors of sums stay in registers for the whole depth. */
enum { ROWS = 4, COLUMNS = 16 };
typedef float eight __attribute__((vector_size(32), aligned(4)));

static void blocked_floats(float *sum, const float *a, const float *b, struct product p) {
  size_t columns = p.columns, depth = p.depth;
  for (size_t row = 0; row < (size_t)p.rows; row += ROWS)
    for (size_t column = 0; column < columns; column += COLUMNS) {
      eight block[ROWS][2];
#define EACH_ROW _Pragma("GCC unroll 4") for (size_t r = 0; r < ROWS; r++)
#define SUMS ((eight *)(sum + (row + r) * columns + column))
      EACH_ROW block[r][0] = SUMS[0], block[r][1] = SUMS[1];
      for (size_t k = 0; k < depth; k++) {
        const eight *across = (const eight *)(b + k * columns + column);
        EACH_ROW {
          float down = a[(row + r) * depth + k];
          block[r][0] += down * across[0], block[r][1] += down * across[1];
        }
      }
      EACH_ROW SUMS[0] = block[r][0], SUMS[1] = block[r][1];
    }
}

/* A sum is known if its row, its column and its first value are. */
static void spread_doubts(struct run *run, const struct step *step, struct product p) {
  const uint8_t *in[3];
  for (int i = 0; i < 3; i++) in[i] = tile_doubts(step->in[i], step->in[i]->count, run->scratch[i]);
  uint8_t *out = step->out->doubts, *columns = run->scratch[3];
  for (int32_t batch = 0; batch < p.batch; batch++) {
    memset(columns, 0, p.columns);
    for (int32_t k = 0; k < p.depth; k++)
      for (int32_t i = 0; i < p.columns; i++) columns[i] |= *in[1]++;
    for (int32_t row = 0; row < p.rows; row++, in[0] += p.depth) {
      bool doubt = memchr(in[0], 1, p.depth);
      for (int32_t i = 0; i < p.columns; i++) *out++ = doubt | columns[i] | *in[2]++;
    }
  }
  tile_settle(step->out);
}

void step_dot(struct run *run, const struct step *step) {
  struct product p = *(const struct product *)step->data;
  struct tile *out = step->out;
  out->state = MAX(step->in[0]->state, MAX(step->in[1]->state, step->in[2]->state));
  if (out->state == MIXED) spread_doubts(run, step, p);
  if (out->state == UNKNOWN && run->sampling) return;
  size_t width = out->width;
  memcpy(out->lanes, step->in[2]->lanes, out->count * width);
  for (size_t batch = 0; batch < (size_t)p.batch; batch++) {
    void *sum = (char *)out->lanes + batch * p.rows * p.columns * width;
    const void *a = (const char *)step->in[0]->lanes + batch * p.rows * p.depth * width;
    const void *b = (const char *)step->in[1]->lanes + batch * p.depth * p.columns * width;
    if (p.integers) plain_integers(sum, a, b, p);
    else if (width == 8) plain_doubles(sum, a, b, p);
    else if (p.rows % ROWS || p.columns % COLUMNS) plain_floats(sum, a, b, p);
    else blocked_floats(sum, a, b, p);
  }
}
