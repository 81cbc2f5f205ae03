/* The buffer behind each pointer, and what becomes unknown when a store cannot be followed. */
#include "triton.h"

enum { LONGEST_TABLE = 1 << 20 };

static void doubt_buffer(struct buffer buffer) {
  if (!buffer.size) return;
  if (on_device(buffer.start)) memory_doubt(buffer.start, buffer.size);
  else trace_unknown_read("a kernel's write to pinned memory");
  lines_drop_all();
}

/* Any entry of a table of pointers could be the one that the kernel takes. */
static void doubt_entries(const struct origin *table) {
  if (!table->buffer.size) return;
  size_t count = MIN(table->buffer.start + table->buffer.size - table->value, (size_t)LONGEST_TABLE) / 8;
  uint64_t *entries = host_new(count * 8 + 1);
  memory_load(entries, table->value, count * 8);
  for (size_t i = 0; i < count; i++)
    if (entries[i] >= PAGE) doubt_buffer(buffer_at(entries[i]));
  free(entries);
}

static void doubt(struct run *run, struct origin *origin) {
  const struct origin *made = run->origins + run->program->argument_count;
  origin->doubted = true;
  doubt_buffer(origin->buffer);
  if (origin < made) return;
  for (const struct origin *argument = run->origins; argument < made; argument++) {
    if (argument->flags & TABLE) doubt_entries(argument);
    if (argument->flags & TARGET) doubt_buffer(argument->buffer);
  }
}

void origins_doubt(struct run *run, const int32_t *list) {
  EACH(index, list)
    if (!run->origins[*index].doubted) doubt(run, run->origins + *index);
}

void origins_doubt_written(struct run *run) {
  for (struct origin *origin = run->origins; origin < run->origins + run->program->origin_count; origin++)
    if (origin->flags & WRITTEN && !origin->doubted) doubt(run, origin);
}

void origins_finish(struct run *run) {
  for (struct origin *origin = run->origins; origin < run->origins + run->program->origin_count; origin++)
    if (origin->doubted) doubt(run, origin);
}

void step_argument(struct run *run, const struct step *step) {
  memcpy(step->out->lanes, &run->origins[step->data[0]].value, step->out->width);
  step->out->state = KNOWN;
}

/* An integer becomes a pointer. A tile of them may point anywhere, so it has no one buffer. */
void step_origin(struct run *run, const struct step *step) {
  struct origin *origin = run->origins + step->data[0];
  const struct tile *in = step->in[0];
  step_copy(run, step);
  uint64_t value = in->count == 1 && in->state == KNOWN ? tile_lane(in, 0) : 0;
  if (value - origin->buffer.start >= origin->buffer.size) {
    origin->buffer = value ? buffer_at(value) : (struct buffer){0};
    if (origin->doubted) doubt_buffer(origin->buffer);
  }
  origin->value = value;
}
