/* Runs Triton kernels. hwgate.inside.values.kernels lowers a kernel's TTIR to a program of steps on tiles, and
 * packing.py there writes the format that program.c reads. A file uses only those listed above it.
 * Callers hold the lock. */
#pragma once
#include "../model/model.h"

/* A tile is a flat array of lanes of 4 or 8 bytes. A narrower type is held as its bits, extended with zeros.
 * There is room for a whole number of groups, so that loops need no remainder. */
enum { GROUP = 16 };
enum knowledge { KNOWN, MIXED, UNKNOWN };
struct tile {
  void *lanes;
  uint8_t *doubts; /* 1 for each unknown lane; up to date only if MIXED */
  uint32_t count, width;
  enum knowledge state;
};

typedef void lanewise(void *out, const void *a, const void *b, const void *c, size_t count);
struct primitive {
  const char *name;
  lanewise *apply;
};

struct run;
struct step;
typedef void action(struct run *run, const struct step *step);
/* FOLLOWED: an address depends on it, or it uses one. FETCHED: an address depends on what it loads.
 * POLLS: a loop that may be waiting for another program. */
enum { FOLLOWED = 1, FETCHED = 2, POLLS = 4 };
struct step {
  action *act;
  lanewise *apply;
  void *function; /* of the C library */
  struct tile *out, *in[4];
  const int32_t *data; /* numbers, then lists that each start with their length */
  const char *text;    /* its place in the source, as a rule */
  uint32_t flags, cost, inner; /* `inner` steps follow it and are its body */
};
#define EACH(item, list) for (const int32_t *item = (list) + 1; item <= (list) + *(list); item++)
#define NEXT_LIST(list) ((list) + 1 + *(list))

/* Where a pointer came from: an argument, or an integer that the kernel turned into one. The first origins are
 * the arguments, in order. TABLE and TARGET mark those that a written integer pointer is loaded or made from. */
enum { POINTER = 1, WRITTEN = 2, TABLE = 4, TARGET = 8 };
struct origin {
  const char *name;
  uint32_t flags;
  uint64_t value;
  struct buffer buffer;
  bool doubted;
};

struct program {
  const char *name, *failure;
  struct tile *tiles;
  struct step *steps;
  struct origin *origins;
  const int32_t *tile_plans;
  uint32_t tile_count, step_count, origin_count, argument_count;
  uint32_t setup; /* the first steps, which are the same for every program of the grid */
  uint32_t widest, allowance;
  size_t arena_size;
  char *arena;
  uint32_t last_sampled[3]; /* the grid */
};

enum ending { RUNNING, FAULTED, TIRED, STUCK, FULL };
struct run {
  struct program *program;
  struct origin *origins;
  uint32_t grid[3], id[3];
  bool sampling;  /* only addresses are followed, and nothing is stored */
  unsigned blind; /* how many of the enclosing branches and loops have an unknown condition */
  bool busy;      /* this program reached a store, or may have */
  int64_t fuel;   /* in the units of `cost`: about one lane of one addition */
  int64_t blind_fuel;
  int64_t hurry; /* a sample shortens its loops once the fuel is below this */
  enum ending ending;
  void *scratch[5]; /* each as large as the widest tile */
};

/* numbers.c and formats.c. Each list ends with a null name. */
extern const struct primitive number_primitives[], format_primitives[];

/* knowledge.c */
/* One byte for each of `count` lanes, which a scalar is spread over. `room` is used if the tile has none. */
const uint8_t *tile_doubts(const struct tile *tile, size_t count, uint8_t *room);
/* Sets the state from the doubts. */
void tile_settle(struct tile *tile);
void tile_forget(struct tile *tile);
uint64_t tile_lane(const struct tile *tile, size_t lane);

/* elementwise.c */
action step_lanewise, step_select, step_both, step_either, step_library, step_constant, step_unsupported;

/* shapes.c */
action step_copy, step_strided, step_concat, step_gather, step_histogram;

/* dot.c */
action step_dot;

/* lines.c: a cache for scattered loads */
void lines_drop_all(void);
void lines_drop(uintptr_t start, size_t size);
/* Reads the `live` lanes among `count`, and zeros the others. Says whether all of them are known. */
bool lines_gather(struct tile *out, size_t first, size_t count, const uint64_t *addresses, const uint32_t *live,
                  unsigned size);

/* origins.c */
/* Makes unknown all that the kernel could store to through these origins. */
void origins_doubt(struct run *run, const int32_t *list);
void origins_doubt_written(struct run *run);
/* Doubts again what was doubted, since another argument may name the same memory. */
void origins_finish(struct run *run);
action step_argument, step_origin;

/* bounds.c */
/* The data of a load, a store and an atomic: the bytes in an element, the list of the pointer's origins, and the
 * lanes in a row. Their first two inputs are the addresses and the mask.
 * Reports the lanes that leave their buffer, and gives the mask of those that can be touched. */
const uint32_t *bounds_check(struct run *run, const struct step *step);
action step_assert;

/* access.c */
action step_load, step_store, step_atomic;

/* control.c */
void steps_run(struct run *run, const struct step *first, size_t count);
action step_if, step_for, step_while, step_program_id, step_program_count;

/* grid.c */
void grid_run(struct program *program, struct origin *origins, dim3 grid);

/* program.c */
/* From now on, launches of this kernel run this program. Gives null, or the name of a step that it lacks. */
const char *hwgate_attach_program(CUfunction kernel, const void *packed, size_t size);

/* The body of a primitive: `out` is the expression of `a`, `b` and `c` in each lane. */
#define PRIMITIVE_OVER(lanes, name, Out, A, B, expression)                                                     \
  static void name(void *restrict to, const void *restrict x, const void *restrict y, const void *restrict z,  \
                   size_t count) {                                                                             \
    for (size_t i = 0, end = (lanes); i < end; i++) {                                                          \
      UNUSED A a = ((const A *)x)[i];                                                                          \
      UNUSED B b = ((const B *)y)[i], c = ((const B *)z)[i];                                                   \
      ((Out *)to)[i] = (expression);                                                                           \
    }                                                                                                          \
  }
/* For what the compiler can vectorise, and for what it cannot. */
#define WIDE(...) PRIMITIVE_OVER((count + GROUP - 1) / GROUP * GROUP, __VA_ARGS__)
#define SLOW(...) PRIMITIVE_OVER(count, __VA_ARGS__)
