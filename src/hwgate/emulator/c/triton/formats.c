/* Conversions between float32 and the bits of narrower floats. */
#include "triton.h"

#define INLINE static inline __attribute__((always_inline))

/* `largest` is the code of the largest finite value, and `overflow` that of whatever rounds to more. The GPU's
 * conversions to 8 bits and fewer saturate. */
struct format {
  uint32_t bits, mantissa, bias, largest, overflow, nan;
  bool has_infinity;
};
#define F16 ((struct format){16, 10, 15, 0x7bff, 0x7c00, 0x7fff, true})
#define E5M2 ((struct format){8, 2, 15, 0x7b, 0x7b, 0x7f, true})
#define E4M3 ((struct format){8, 3, 7, 0x7e, 0x7e, 0x7f, false})
#define E2M1 ((struct format){4, 1, 1, 7, 7, 7, false})
enum { INFINITE = 0x7f800000, MAGNITUDE = 0x7fffffff };

union word {
  float real;
  uint32_t bits;
};
INLINE uint32_t bits_of(float real) { return (union word){.real = real}.bits; }
INLINE float real_of(uint32_t bits) { return (union word){.bits = bits}.real; }
INLINE float power_of_two(int exponent) { return real_of((uint32_t)(exponent + 127) << 23); }
/* The value of the smallest code, as an exponent. */
INLINE int quantum(struct format f) { return 1 - (int)f.bias - (int)f.mantissa; }

INLINE uint32_t decode(struct format f, uint32_t code) {
  uint32_t size = code & ((1u << (f.bits - 1)) - 1), shifted = size << (23 - f.mantissa);
  uint32_t small = bits_of((int32_t)size * power_of_two(quantum(f)));
  uint32_t special = f.has_infinity ? shifted | INFINITE : MAGNITUDE;
  uint32_t value = size >> f.mantissa ? shifted + ((127 - f.bias) << 23) : small;
  return (size > f.largest ? special : value) | code >> (f.bits - 1) << 31;
}

INLINE uint32_t encode(struct format f, uint32_t bits, bool nearest) {
  uint32_t size = bits & MAGNITUDE, drop = 23 - f.mantissa, least_normal = (128 - f.bias) << 23;
  /* Adding this leaves no bits below the quantum, so the addition does the rounding. */
  float shifter = power_of_two(quantum(f) + 23), tiny = real_of(MIN(size, least_normal));
  uint32_t small = nearest ? bits_of(tiny + shifter) - bits_of(shifter)
                           : (uint32_t)(int32_t)(tiny * power_of_two(-quantum(f)));
  uint32_t half = nearest ? (1u << (drop - 1)) - 1 + (size >> drop & 1) : 0;
  uint32_t normal = (size - ((127 - f.bias) << 23) + half) >> drop;
  uint32_t limit = nearest | (size == INFINITE) ? f.overflow : f.largest;
  uint32_t code = (size < least_normal ? small : MIN(normal, limit)) | bits >> 31 << (f.bits - 1);
  return size > INFINITE ? f.nan : code;
}

INLINE uint32_t encode_bf16(uint32_t bits, bool nearest) {
  return (bits & MAGNITUDE) > INFINITE ? 0x7fff : (bits + (nearest ? 0x7fff + (bits >> 16 & 1) : 0)) >> 16;
}

#define ALL(X)                                                                                          \
  X(WIDE, decode_f16, decode(F16, a))                                                                   \
  X(WIDE, decode_bf16, a << 16)                                                                         \
  X(WIDE, decode_f8E5M2, decode(E5M2, a))                                                               \
  X(WIDE, decode_f8E4M3FN, decode(E4M3, a))                                                             \
  X(WIDE, decode_f4E2M1FN, decode(E2M1, a))                                                             \
  X(WIDE, round_f16, encode(F16, a, true))                                                              \
  X(WIDE, round_bf16, encode_bf16(a, true))                                                             \
  X(WIDE, round_f8E5M2, encode(E5M2, a, true))                                                          \
  X(WIDE, round_f8E4M3FN, encode(E4M3, a, true))                                                        \
  X(WIDE, round_f4E2M1FN, encode(E2M1, a, true))                                                        \
  X(SLOW, chop_f16, encode(F16, a, false))                                                              \
  X(SLOW, chop_bf16, encode_bf16(a, false))                                                             \
  X(SLOW, chop_f8E5M2, encode(E5M2, a, false))                                                          \
  X(SLOW, chop_f8E4M3FN, encode(E4M3, a, false))                                                        \
  X(SLOW, add_f16, encode(F16, bits_of(real_of(decode(F16, a)) + real_of(decode(F16, b))), true))       \
  X(SLOW, add_bf16, encode_bf16(bits_of(real_of(a << 16) + real_of(b << 16)), true))

#define DEFINE(KIND, name, expression) KIND(lanes_##name, uint32_t, uint32_t, uint32_t, expression)
#define LIST(KIND, name, expression) {#name, lanes_##name},
ALL(DEFINE)
const struct primitive format_primitives[] = {ALL(LIST){NULL, NULL}};
