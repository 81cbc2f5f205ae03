/* Runs a launch: every program of its grid, or the addresses of a sample of them. */
#include "triton.h"

/* In the units of `cost`. */
enum { BLIND_FUEL = 20 << 20, SAMPLE_FUEL = 32 << 20, SPARE_FUEL = 4 << 20 };
/* A launch that costs less may use the part of the memory budget that is kept back, since it may steer the engine. */
enum { SMALL_LAUNCH = 1 << 20 };
/* How far along an axis a sample looks for a busy program, if both ends are idle. */
enum { SCOUTS = 8 };

/* All programs share one arena: the tiles, their doubts, and the scratch space. Nothing in it outlives a launch. */
static bool lay_out(struct run *run) {
  static char *arena;
  static size_t capacity;
  struct program *program = run->program;
  size_t scratch = ((size_t)program->widest + GROUP) / GROUP * GROUP * 8, doubts = program->arena_size / 4 + 64;
  size_t size = program->arena_size + scratch * COUNT(run->scratch) + doubts + 64;
  if (size > capacity) {
    if (!budget_allows(size)) return false;
    free(arena);
    arena = host_new(capacity = size);
  }
  char *start = arena + -(uintptr_t)arena % 64, *rest = start + program->arena_size;
  for (size_t i = 0; i < COUNT(run->scratch); i++, rest += scratch) run->scratch[i] = rest;
  for (size_t i = 0; program->arena != start && i < program->tile_count; i++) {
    size_t offset = (size_t)program->tile_plans[i * 3] * 64;
    program->tiles[i].lanes = start + offset;
    program->tiles[i].doubts = (uint8_t *)rest + offset / 4;
  }
  program->arena = start;
  return true;
}

static bool run_program(struct run *run) {
  const struct program *program = run->program;
  run->busy = false;
  steps_run(run, program->steps + program->setup, program->step_count - program->setup);
  return run->busy;
}

/* The cost of the steps that every program takes. */
static double least_cost(const struct program *program) {
  double cost = 0;
  for (size_t i = program->setup; i < program->step_count; i += 1 + program->steps[i].inner)
    cost += program->steps[i].cost;
  return cost;
}

/* Gives up as soon as it is plain that the grid will cost more than it is allowed. */
static void run_whole(struct run *run, int64_t allowance) {
  double count = (double)run->grid[0] * run->grid[1] * run->grid[2], done = 0;
  if (least_cost(run->program) * count > allowance) run->ending = TIRED;
  run->fuel = allowance;
  steps_run(run, run->program->steps, run->program->setup);
  uint32_t *id = run->id;
  for (id[2] = 0; id[2] < run->grid[2] && !run->ending; id[2]++)
    for (id[1] = 0; id[1] < run->grid[1] && !run->ending; id[1]++)
      for (id[0] = 0; id[0] < run->grid[0] && !run->ending; id[0]++) {
        run_program(run);
        int64_t spent = allowance - run->fuel;
        if (++done < count && !run->ending && spent > allowance / 16 && spent / done * count > 4.0 * allowance)
          run->ending = TIRED;
        if (done < count && !run->ending && spent > SMALL_LAUNCH && !budget_allows(PAGE)) run->ending = FULL;
      }
}

static bool sample_axis(struct run *run, int axis);

static bool sample_at(struct run *run, int axis, uint32_t id) {
  run->id[axis] = id;
  if (axis) return sample_axis(run, axis - 1);
  /* A program that runs too long ends, and the sample goes on. */
  if (run->ending != FAULTED) run->ending = RUNNING;
  run->fuel = SAMPLE_FUEL;
  bool busy = run_program(run);
  run->hurry = MIN(SAMPLE_FUEL, run->hurry + SAMPLE_FUEL - run->fuel + 1);
  return busy;
}

/* Takes both ends of an axis. Grids are often padded with programs that return at once, and the largest offsets
 * are then in the last one that does not, so this searches for it. Says whether any program was busy. */
static bool sample_axis(struct run *run, int axis) {
  uint32_t busy = 0, idle = run->grid[axis] - 1;
  bool found = sample_at(run, axis, 0);
  if (!idle) return found;
  if (sample_at(run, axis, idle)) return true;
  while (!found && ++busy < MIN(idle, (uint32_t)SCOUTS)) found = sample_at(run, axis, busy);
  /* The strides grow from the idle end, since an idle program costs little. */
  for (uint32_t stride = 1; found && idle - busy > 1; stride = MIN(stride * 2, 1u << 30)) {
    uint32_t id = idle - MIN(stride, (idle - busy) / 2);
    if (sample_at(run, axis, id)) busy = id;
    else idle = id;
  }
  return found;
}

/* Where addresses come from tables, the largest may be anywhere. A stride that is a large prime visits each
 * program once, in a scattered order. */
static void sample_anywhere(struct run *run) {
  uint64_t count = (uint64_t)run->grid[0] * run->grid[1] * run->grid[2], at = 0;
  for (uint64_t left = count - 1; left && run->hurry < SAMPLE_FUEL && run->ending != FAULTED; left--) {
    at = (at + 2654435761u) % count;
    run->id[2] = at / run->grid[0] / run->grid[1], run->id[1] = at / run->grid[0] % run->grid[1];
    sample_at(run, 0, at % run->grid[0]);
  }
}

static bool reads_tables(const struct program *program) {
  for (const struct step *step = program->steps; step < program->steps + program->step_count; step++)
    if (step->act == step_load && step->flags & FETCHED) return true;
  return false;
}

static void run_sample(struct run *run) {
  /* A model's layers repeat one launch, so only the first of a kind gets more than the ends. */
  uint32_t *last = run->program->last_sampled;
  bool thorough = memcmp(last, run->grid, sizeof run->grid) && reads_tables(run->program);
  memcpy(last, run->grid, sizeof run->grid);
  run->hurry = SAMPLE_FUEL - thorough * SPARE_FUEL;
  /* First, since a program may load what a skipped store would have put there. */
  origins_doubt_written(run);
  run->sampling = true, run->ending = RUNNING, run->fuel = INT64_MAX;
  steps_run(run, run->program->steps, run->program->setup);
  sample_axis(run, 2);
  sample_anywhere(run);
}

void grid_run(struct program *program, struct origin *origins, dim3 grid) {
  struct run run = {program, origins, {grid.x, grid.y, grid.z}, .blind_fuel = BLIND_FUEL};
  const char *failure = NULL;
  lines_drop_all();
  if (lay_out(&run)) run_whole(&run, computes_everything() ? INT64_MAX : program->allowance);
  else failure = "its tiles do not fit in the memory budget";
  if (run.ending == STUCK) failure = "a loop does not end, as when it waits for another program or rank";
  if (run.ending == FULL) failure = "what it stores does not fit in the memory budget";
  if (run.ending == TIRED) run_sample(&run);
  if (failure) origins_doubt_written(&run);
  if (!run.sampling) origins_finish(&run);
  trace_once(failure ? "uncomputed" : run.sampling ? "sampled" : "executed", program->name, failure);
}
