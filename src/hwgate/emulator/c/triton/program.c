/* Reads a packed program, and puts its launches in their streams. */
#include "triton.h"
#include <dlfcn.h>

/* The format, in 32-bit words. Texts are offsets into the strings that follow everything else, and -1 is no tile. */
struct header {
  int32_t name, failure, tiles, steps, origins, arguments, data, setup, widest, allowance, arena_lines;
};
struct packed_tile {
  int32_t line, count, width;
};
struct packed_step {
  int32_t action, primitive, out, in[4], data, text, flags, cost, inner;
};
struct packed_origin {
  int32_t name, flags;
};

#define ACTION(name) {#name, step_##name}
static const struct {
  const char *name;
  action *act;
} actions[] = {
    ACTION(lanewise), ACTION(strided),  ACTION(constant),   ACTION(copy),          ACTION(argument), ACTION(load),
    ACTION(store),    ACTION(select),   ACTION(both),       ACTION(either),        ACTION(library),  ACTION(concat),
    ACTION(if),       ACTION(for),      ACTION(while),      ACTION(histogram),     ACTION(origin),   ACTION(atomic),
    ACTION(gather),   ACTION(assert),   ACTION(program_id), ACTION(program_count), ACTION(dot),      ACTION(unsupported)
};

static lanewise *primitive_named(const char *name) {
  const struct primitive *lists[] = {number_primitives, format_primitives};
  for (size_t i = 0; i < COUNT(lists); i++)
    for (const struct primitive *primitive = lists[i]; primitive->name; primitive++)
      if (!strcmp(primitive->name, name)) return primitive->apply;
  return NULL;
}

/* Gives the name that it could not find, if any. */
static const char *resolve(struct step *step, const char *name, const char *primitive) {
  for (size_t i = 0; i < COUNT(actions) && !step->act; i++)
    if (!strcmp(actions[i].name, name)) step->act = actions[i].act;
  if (!step->act) return name;
  if (step->act == step_library) step->function = dlsym(RTLD_DEFAULT, primitive);
  else if (*primitive) step->apply = primitive_named(primitive);
  return *primitive && !step->function && !step->apply ? primitive : NULL;
}

static const char *unpack(struct program *program, const struct header *header) {
  const struct packed_tile *tiles = (const void *)(header + 1);
  const struct packed_step *steps = (const void *)(tiles + header->tiles);
  const struct packed_origin *origins = (const void *)(steps + header->steps);
  const int32_t *data = (const void *)(origins + header->origins);
  const char *texts = (const void *)(data + header->data), *missing = NULL;
  *program = (struct program){
      texts + header->name, texts + header->failure, host_new((header->tiles + 1) * sizeof(struct tile)),
      host_new((header->steps + 1) * sizeof(struct step)), host_new((header->origins + 1) * sizeof(struct origin)),
      &tiles->line, header->tiles, header->steps, header->origins, header->arguments, header->setup, header->widest,
      header->allowance, (size_t)header->arena_lines * 64, NULL, {0}};
  for (int32_t i = 0; i < header->tiles; i++)
    program->tiles[i] = (struct tile){.count = tiles[i].count, .width = tiles[i].width};
  for (int32_t i = 0; i < header->origins; i++)
    program->origins[i] = (struct origin){.name = texts + origins[i].name, .flags = origins[i].flags};
  for (int32_t i = 0; i < header->steps && !missing; i++) {
    const struct packed_step *from = steps + i;
    struct step *step = program->steps + i;
    *step = (struct step){.out = from->out < 0 ? NULL : program->tiles + from->out, .data = data + from->data,
                          .text = texts + from->text, .flags = from->flags, .cost = from->cost, .inner = from->inner};
    for (size_t in = 0; in < COUNT(step->in); in++)
      step->in[in] = from->in[in] < 0 ? NULL : program->tiles + from->in[in];
    missing = resolve(step, texts + from->action, texts + from->primitive);
  }
  return missing;
}

struct call {
  struct program *program;
  dim3 grid;
  struct origin origins[];
};

static void run_call(void *data) {
  struct call *call = data;
  struct program *program = call->program;
  if (context_error()) return;
  /* A graph is replayed from the same call, perhaps after its memory was freed. */
  struct origin origins[program->origin_count + 1];
  for (size_t i = 0; i < program->origin_count; i++) {
    origins[i] = call->origins[i];
    struct buffer *buffer = &origins[i].buffer;
    if (buffer->size) buffer->size = range_room(buffer->start, buffer->size);
  }
  grid_run(program, origins, call->grid);
}

static void launch_program(CUfunction kernel, const struct launch *launch) {
  struct program *program = kernel->program;
  const struct entry *entry = kernel->entry;
  if (*program->failure || entry->parameter_count < program->argument_count) {
    trace_once("uncomputed", program->name, *program->failure ? program->failure : "its TTIR has other arguments");
    doubt_arguments(kernel, launch);
    return;
  }
  struct call *call = host_new(sizeof *call + program->origin_count * sizeof *call->origins);
  call->program = program, call->grid = launch->grid;
  /* A program that spans a cluster is launched as several blocks. */
  if (launch->cluster.x > 1) call->grid.x /= launch->cluster.x;
  memcpy(call->origins, program->origins, program->origin_count * sizeof *call->origins);
  for (size_t i = 0; i < program->argument_count; i++) {
    struct origin *origin = call->origins + i;
    /* A tensor map starts with its address. */
    memcpy(&origin->value, launch->arguments[i], MIN(entry->parameter_sizes[i], sizeof origin->value));
    if (origin->flags) origin->buffer = buffer_at(origin->value);
  }
  submit(launch->stream, (struct work){.kind = COMPUTE, .function = run_call, .to = (uintptr_t)call, .owned = call});
}

/* A program is never freed: a graph may outlive the kernel's module. */
const char *hwgate_attach_program(CUfunction kernel, const void *packed, size_t size) {
  LOCKED;
  struct program *program = host_new(sizeof *program);
  const char *missing = unpack(program, memcpy(host_new(size), packed, size));
  if (!missing) kernel->program = program, kernel->effects = launch_program;
  return missing;
}
