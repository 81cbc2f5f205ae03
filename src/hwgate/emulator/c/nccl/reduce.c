/* Reductions of the values that the host wrote. Callers hold the lock. */
#include "nccl.h"
#include <math.h>

size_t type_size(int type) { return (const uint8_t[TYPES]){1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}[type]; }

static bool is_signed(int type) { return type == INT8 || type == INT32 || type == INT64; }

/* Every float type here has IEEE's layout, with this many bits of fraction. */
static int fraction_bits(int type) { return type == FLOAT16 ? 10 : type == BFLOAT16 ? 7 : type == FLOAT32 ? 23 : 52; }
static int bias_of(int type) { return (1 << (8 * type_size(type) - 2 - fraction_bits(type))) - 1; }

static double decode(uint64_t bits, int type) {
  int width = fraction_bits(type), bias = bias_of(type), exponent = bits >> width & (2 * bias + 1);
  uint64_t fraction = bits & ((1ull << width) - 1);
  double size = ldexp(fraction + (exponent ? 1ull << width : 0), MAX(exponent, 1) - bias - width);
  if (exponent == 2 * bias + 1) size = fraction ? NAN : INFINITY;
  return bits >> (8 * type_size(type) - 1) & 1 ? -size : size;
}

static uint64_t encode(double value, int type) {
  int width = fraction_bits(type), bias = bias_of(type);
  uint64_t infinite = (uint64_t)(2 * bias + 1) << width, sign = (uint64_t)!!signbit(value) << (8 * type_size(type) - 1);
  if (!isfinite(value)) return sign | infinite | (uint64_t)!!isnan(value) << (width - 1);
  int exponent = value ? MAX(ilogb(value), 1 - bias) : 1 - bias;
  /* A fraction that rounds up carries into the exponent. */
  uint64_t bits = ((uint64_t)(exponent + bias - 1) << width) + llrint(ldexp(fabs(value), width - exponent));
  return sign | MIN(bits, infinite);
}

static uint64_t combine(uint64_t a, uint64_t b, struct note note) {
  bool most = note.reduction == MAXIMUM, picks = most || note.reduction == MINIMUM;
  if (note.type >= FLOAT16) {
    double x = decode(a, note.type), y = decode(b, note.type);
    return picks ? ((x > y) == most ? a : b) : encode(note.reduction == PRODUCT ? x * y : x + y, note.type);
  }
  uint64_t flip = (uint64_t)is_signed(note.type) << (8 * type_size(note.type) - 1);
  return picks ? (((a ^ flip) > (b ^ flip)) == most ? a : b) : note.reduction == PRODUCT ? a * b : a + b;
}

static uint64_t divide(uint64_t a, uint64_t ranks, struct note note) {
  if (note.type >= FLOAT16) return encode(decode(a, note.type) / ranks, note.type);
  int spare = 64 - 8 * type_size(note.type);
  return is_signed(note.type) ? (uint64_t)(((int64_t)(a << spare) >> spare) / (int64_t)ranks) : a / ranks;
}

/* With no `other`, the second operand is `constant`. A repeat of the last operands is not worked out again. */
static void each_item(uintptr_t sum, uintptr_t other, uint64_t constant, struct note note,
                      uint64_t (*operate)(uint64_t, uint64_t, struct note)) {
  static uint8_t left[PAGE], right[PAGE];
  size_t width = type_size(note.type), size = note.count * width;
  uint64_t last[2] = {0, constant}, result = operate(0, constant, note);
  for (size_t done = 0, step; (step = MIN(size - done, PAGE)); done += step) {
    store_read(left, sum + done, step);
    if (other) store_read(right, other + done, step);
    bool same = !memcmp(left, left + width, step - width) && !(other && memcmp(right, right + width, step - width));
    for (size_t at = 0; at < (same ? width : step); at += width) {
      uint64_t a = field((struct bytes){left, step}, at, width);
      uint64_t b = other ? field((struct bytes){right, step}, at, width) : constant;
      if (a != last[0] || b != last[1]) result = operate(last[0] = a, last[1] = b, note);
      memcpy(left + at, &result, width);
    }
    for (size_t at = width; same && at < step; at *= 2) memcpy(left + at, left, MIN(at, step - at));
    store_write(sum + done, left, step);
  }
}

void reduce_into(uintptr_t sum, uintptr_t other, struct note note) {
  size_t width = type_size(note.type), size = note.count * width;
  each_item(sum, other, 0, note, combine);
  bool known;
  for (size_t done = 0, step; done < size; done += step) {
    step = known_run(other + done, size - done, &known);
    size_t first = done / width * width, end = (done + step + width - 1) / width * width;
    if (!known) known_set(sum + first, end - first, false);
  }
}

void reduce_finish(uintptr_t sum, struct note note, int ranks) {
  if (note.reduction == AVERAGE) each_item(sum, 0, ranks, note, divide);
}
