/* Arithmetic on lanes of 32 and 64 bits. Where C leaves a case undefined, the result is PTX's. */
#include "triton.h"
#include <math.h>

typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t s32;
typedef int64_t s64;

#define INTEGERS(X, T, U, S, BITS, Double)                                 \
  X(WIDE, add_##T, U, U, U, a + b)                                         \
  X(WIDE, sub_##T, U, U, U, a - b)                                         \
  X(WIDE, mul_##T, U, U, U, a * b)                                         \
  X(SLOW, mulhi_##T, U, U, U, (Double)a * b >> BITS)                       \
  X(SLOW, divu_##T, U, U, U, b ? a / b : (U)-1)                            \
  X(SLOW, remu_##T, U, U, U, b ? a % b : a)                                \
  X(SLOW, divs_##T, U, S, S, !b ? (U)-1 : b == -1 ? -(U)a : (U)(a / b))    \
  X(SLOW, rems_##T, S, S, S, !b ? a : b == -1 ? 0 : a % b)                 \
  X(WIDE, and_##T, U, U, U, a & b)                                         \
  X(WIDE, or_##T, U, U, U, a | b)                                          \
  X(WIDE, xor_##T, U, U, U, a ^ b)                                         \
  X(WIDE, shl_##T, U, U, U, (a << (b & (BITS - 1))) & -(U)(b < BITS))      \
  X(WIDE, shru_##T, U, U, U, (a >> (b & (BITS - 1))) & -(U)(b < BITS))     \
  X(WIDE, shrs_##T, S, S, U, a >> MIN(b, BITS - 1))                        \
  X(WIDE, mins_##T, S, S, S, MIN(a, b))                                    \
  X(WIDE, maxs_##T, S, S, S, MAX(a, b))                                    \
  X(WIDE, minu_##T, U, U, U, MIN(a, b))                                    \
  X(WIDE, maxu_##T, U, U, U, MAX(a, b))                                    \
  X(WIDE, eq_##T, u32, U, U, a == b)                                       \
  X(WIDE, lts_##T, u32, S, S, a < b)                                       \
  X(WIDE, ltu_##T, u32, U, U, a < b)                                       \
  X(WIDE, select_##T, U, u32, U, a ? b : c)                                \
  X(SLOW, exchange_##T, U, U, U, b)                                        \
  X(SLOW, cas_##T, U, U, U, a == b ? c : a)                                \
  X(SLOW, clz_##T, u32, U, U, a ? __builtin_clzll(a) - (64 - BITS) : BITS) \
  X(SLOW, ffs_##T, u32, U, U, __builtin_ffsll(a))                          \
  X(SLOW, popc_##T, u32, U, U, __builtin_popcountll(a))

/* A float that an integer cannot hold gives the nearest that it can, and NaN gives 0. */
#define CLAMPED(I, low, high) (a != a ? 0 : a <= (double)(low) ? (low) : a >= (double)(high) ? (high) : (I)a)

#define FLOATS(X, T, F, f)                                                \
  X(WIDE, add_##T, F, F, F, a + b)                                        \
  X(WIDE, sub_##T, F, F, F, a - b)                                        \
  X(WIDE, mul_##T, F, F, F, a * b)                                        \
  X(WIDE, div_##T, F, F, F, a / b)                                        \
  X(WIDE, fma_##T, F, F, F, fma##f(a, b, c))                              \
  X(WIDE, sqrt_##T, F, F, F, sqrt##f(a))                                  \
  X(WIDE, minnum_##T, F, F, F, (a < b) | (b != b) ? a : b)                \
  X(WIDE, maxnum_##T, F, F, F, (a > b) | (b != b) ? a : b)                \
  X(WIDE, minimum_##T, F, F, F, (a < b) | (a != a) ? a : b)               \
  X(WIDE, maximum_##T, F, F, F, (a > b) | (a != a) ? a : b)               \
  X(WIDE, eq_##T, u32, F, F, a == b)                                      \
  X(WIDE, lt_##T, u32, F, F, a < b)                                       \
  X(WIDE, le_##T, u32, F, F, a <= b)                                      \
  X(WIDE, s32_to_##T, F, s32, s32, a)                                     \
  X(SLOW, u32_to_##T, F, u32, u32, a)                                     \
  X(SLOW, s64_to_##T, F, s64, s64, a)                                     \
  X(SLOW, u64_to_##T, F, u64, u64, a)                                     \
  X(SLOW, T##_to_s32, s32, F, F, CLAMPED(s32, INT32_MIN, INT32_MAX))      \
  X(SLOW, T##_to_u32, u32, F, F, CLAMPED(u32, 0, UINT32_MAX))             \
  X(SLOW, T##_to_s64, s64, F, F, CLAMPED(s64, INT64_MIN, INT64_MAX))      \
  X(SLOW, T##_to_u64, u64, F, F, CLAMPED(u64, 0, UINT64_MAX))

#define ALL(X)                                        \
  INTEGERS(X, i32, u32, s32, 32, u64)                 \
  INTEGERS(X, i64, u64, s64, 64, unsigned __int128)   \
  FLOATS(X, f32, float, f)                            \
  FLOATS(X, f64, double, )                            \
  X(WIDE, s32_to_i64, s64, s32, s32, a)               \
  X(WIDE, u32_to_i64, u64, u32, u32, a)               \
  X(WIDE, i64_to_i32, u32, u64, u64, a)               \
  X(WIDE, f32_to_f64, double, float, float, a)        \
  X(WIDE, f64_to_f32, float, double, double, a)       \
  X(WIDE, s32_bytes, u64, s32, u32, (u64)(s64)a << (b & 3))

#define DEFINE(KIND, name, ...) KIND(lanes_##name, __VA_ARGS__)
#define LIST(KIND, name, ...) {#name, lanes_##name},
ALL(DEFINE)
const struct primitive number_primitives[] = {ALL(LIST){NULL, NULL}};
