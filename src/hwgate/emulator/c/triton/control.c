/* Runs steps in order, with branches and loops. The data of a branch or a loop start with two lists: the tiles
 * that its body assigns, and the origins that it stores through. An unknown condition makes them all unknown, and
 * the body then runs on the guess. */
#include "triton.h"

/* A sample runs this many rounds of a loop whose later rounds cannot be worked out. */
enum { SAMPLED_ROUNDS = 40 };
enum { SPREAD_ROUNDS = 7 };
/* Programs run one after another, so one that waits for a later one, or for another rank, would wait for ever. */
enum { POLLING_ROUNDS = 1 << 16, MOST_ROUNDS = 1 << 26 };

void steps_run(struct run *run, const struct step *step, size_t count) {
  for (const struct step *end = step + count; step < end && !run->ending; step += 1 + step->inner) {
    if (run->sampling && !(step->flags & FOLLOWED)) continue;
    step->act(run, step);
    if (run->blind) run->blind_fuel -= step->cost;
    if ((run->fuel -= step->cost) < 0 && !run->ending) run->ending = TIRED;
  }
}

static void doubt_tiles(struct run *run, const int32_t *list) {
  EACH(index, list) run->program->tiles[*index].state = UNKNOWN;
}

static void go_blind(struct run *run, const struct step *step) {
  const int32_t *origins = NEXT_LIST(step->data);
  run->blind++;
  run->busy |= *origins;
  origins_doubt(run, origins);
}

static void see_again(struct run *run, const struct step *step) {
  run->blind--;
  doubt_tiles(run, step->data);
}

/* A guess may ask for any number of rounds. */
static bool may_go_on(const struct run *run) {
  return !run->ending && (!run->blind || (!run->sampling && run->blind_fuel > 0));
}

void step_if(struct run *run, const struct step *step) {
  bool blind = step->in[0]->state != KNOWN;
  if (blind) go_blind(run, step);
  if (tile_lane(step->in[0], 0) && !(blind && run->sampling)) steps_run(run, step + 1, step->inner);
  if (blind) see_again(run, step);
}

/* `pairs` lists each tile that grows by the same amount in every round, and that amount. */
static void skip_rounds(struct run *run, const int32_t *pairs, uint64_t rounds) {
  for (const int32_t *pair = pairs + 1; pair < NEXT_LIST(pairs); pair += 2) {
    struct tile *tile = run->program->tiles + pair[0];
    const struct tile *amount = run->program->tiles + pair[1];
    if (amount->state != KNOWN) tile->state = UNKNOWN;
    for (size_t i = 0; i < tile->count; i++)
      if (tile->width == 8) ((uint64_t *)tile->lanes)[i] += rounds * tile_lane(amount, i);
      else ((uint32_t *)tile->lanes)[i] += rounds * tile_lane(amount, i);
  }
}

/* A sample takes the first round and the last, and while it has fuel to spare, a few that are spread between. */
static uint64_t rounds_to_skip(const struct run *run, uint64_t round, uint64_t rounds, bool regular) {
  uint64_t before_last = rounds - 1 - round;
  if (round < (regular ? 1 : SAMPLED_ROUNDS)) return 0;
  return run->fuel <= run->hurry ? before_last : regular ? MIN(before_last, rounds / SPREAD_ROUNDS) : 0;
}

/* The inputs are the start, the end and the stride, and the result is the counter. A third list in the data is for
 * `skip_rounds`, and a fourth names the other tiles that addresses depend on. */
void step_for(struct run *run, const struct step *step) {
  const int32_t *pairs = NEXT_LIST(NEXT_LIST(step->data)), *irregular = NEXT_LIST(pairs);
  int64_t start = tile_lane(step->in[0], 0), end = tile_lane(step->in[1], 0), stride = tile_lane(step->in[2], 0);
  bool blind = step->in[0]->state != KNOWN || step->in[1]->state != KNOWN || step->in[2]->state != KNOWN;
  if (blind) go_blind(run, step);
  if (start < end && stride <= 0 && !run->blind) run->ending = STUCK;
  uint64_t rounds = start < end && stride > 0 ? ((uint64_t)end - start - 1) / stride + 1 : 0;
  for (uint64_t round = 0; round < rounds && may_go_on(run); round++) {
    uint64_t skipped = run->sampling ? rounds_to_skip(run, round, rounds, !*irregular) : 0;
    if (skipped) {
      skip_rounds(run, pairs, skipped);
      doubt_tiles(run, irregular);
      round += skipped;
    }
    *(uint64_t *)step->out->lanes = start + round * stride;
    step->out->state = KNOWN;
    if (run->blind) run->blind_fuel -= step->cost;
    steps_run(run, step + 1, step->inner);
  }
  if (blind) see_again(run, step);
}

/* The body sets the input to say whether there is another round. */
void step_while(struct run *run, const struct step *step) {
  bool blind = false;
  size_t most = run->sampling ? SAMPLED_ROUNDS : step->flags & POLLS ? POLLING_ROUNDS : MOST_ROUNDS;
  for (size_t round = 1; !run->ending; round++) {
    steps_run(run, step + 1, step->inner);
    bool again = tile_lane(step->in[0], 0), endless = again && round >= most;
    if (!blind && (step->in[0]->state != KNOWN || (endless && run->sampling))) blind = true, go_blind(run, step);
    if (endless && !run->blind && !run->ending) run->ending = STUCK;
    if (!again || endless || !may_go_on(run)) break;
  }
  if (blind) see_again(run, step);
}

static void give(const struct step *step, uint32_t value) {
  *(uint32_t *)step->out->lanes = value;
  step->out->state = KNOWN;
}

void step_program_id(struct run *run, const struct step *step) { give(step, run->id[step->data[0]]); }
void step_program_count(struct run *run, const struct step *step) { give(step, run->grid[step->data[0]]); }
