/* What inside/values/ needs to read and write tensors. A view comes from Python as packed 64-bit integers. */
#include "model.h"

enum { SMALL_WRITE = 64 << 20 };

struct view {
  uint64_t start, run, rank; /* `run` bytes lie side by side, at each index of `rank` dimensions */
  struct {
    uint64_t size, stride;
  } dimensions[];
};

struct visit {
  enum { READ, WRITE, SET, FORGET } kind;
  bool known;
  uint8_t *host;
  uint64_t value;
  unsigned width;
};

static void walk(const struct view *view, unsigned depth, uintptr_t at, struct visit *visit) {
  if (depth < view->rank) {
    for (uint64_t i = 0; i < view->dimensions[depth].size; i++)
      walk(view, depth + 1, at + i * view->dimensions[depth].stride, visit);
    return;
  }
  if (visit->kind == READ) visit->known &= memory_load(visit->host, at, view->run);
  if (visit->kind == WRITE) memory_store(at, visit->host, view->run, visit->known);
  if (visit->kind == SET) memory_fill(at, visit->value, visit->width, view->run, visit->known);
  if (visit->kind == FORGET) memory_doubt(at, view->run);
  if (visit->host) visit->host += view->run;
}

static size_t span(const struct view *view) {
  size_t size = view->run;
  for (unsigned i = 0; i < view->rank; i++) size += (view->dimensions[i].size - 1) * view->dimensions[i].stride;
  return size;
}

/* A write to a few bytes of each page of a KV cache would take as much memory as the whole cache. One that
 * is not worth that leaves all that the view spans unknown. */
static void visit_all(const struct view *view, uintptr_t start, struct visit *visit) {
  double pages = 1;
  for (unsigned i = 0; i < view->rank; i++) pages *= view->dimensions[i].size;
  size_t touched = MIN(span(view), pages * 2 * PAGE);
  bool worth = touched <= SMALL_WRITE || (visit->known && computes_everything() && budget_allows(touched));
  if (visit->kind == READ || worth) return walk(view, 0, start, visit);
  memory_doubt(start, span(view));
  if (visit->host) visit->host += (size_t)pages * view->run;
}

bool hwgate_view_has_known(const struct view *view) {
  LOCKED;
  return !on_device(view->start) || (share_refresh(view->start, span(view)), known_any(view->start, span(view)));
}

/* Reads or writes the view at each of the offsets. Says whether all of it is mapped, and known. */
bool hwgate_view_move(const struct view *view, const int64_t *offsets, size_t count, void *host, bool writes,
                      bool known) {
  LOCKED;
  struct visit visit = {.kind = writes ? WRITE : READ, .known = known, .host = host};
  for (size_t i = 0; i < count; i++) {
    uintptr_t start = view->start + (offsets ? offsets[i] : 0);
    if (!range_holds(start, span(view))) return false;
    visit_all(view, start, &visit);
  }
  return visit.known;
}

struct change {
  struct visit visit;
  struct view view;
};

static void change(void *data) {
  struct change *change = data;
  const struct view *view = &change->view;
  bool changes_little = view->rank && !change->visit.known && !change->visit.value && !hwgate_view_has_known(view);
  if (!changes_little && range_holds(view->start, span(view))) visit_all(view, view->start, &change->visit);
}

/* Repeats the low `width` bytes of `value`. With a width of 0, the bytes stay and become unknown.
 * `now` is for a caller whose turn in the stream it is. */
void hwgate_view_fill(const struct view *view, uint64_t value, unsigned width, bool known, cudaStream_t stream,
                      bool now) {
  LOCKED;
  size_t size = sizeof *view + view->rank * sizeof *view->dimensions;
  struct change *saved = host_new(sizeof *saved + size);
  saved->visit = (struct visit){.kind = width ? SET : FORGET, .known = known, .value = value, .width = width};
  memcpy(&saved->view, view, size);
  if (now) change(saved), free(saved);
  else if (submit(stream, (struct work){.kind = COMPUTE, .function = change, .to = (uintptr_t)saved, .owned = saved}))
    free(saved);
}

/* A fresh buffer is cleared, since its last tenant would be a poor guess at a token or a size. One that is made
 * during a capture is neither cleared nor kept: graphs lay different tensors over the same memory, and use all again. */
void hwgate_buffer(uintptr_t start, size_t size, bool fresh, cudaStream_t handle) {
  LOCKED;
  if (!size || !on_device(start)) return;
  struct CUstream_st *stream = stream_held_up(handle);
  if (stream && stream->capture) return buffers_remove((struct buffer){start, size});
  buffer_add((struct buffer){start, size});
  if (fresh) hwgate_view_fill(&(struct view){start, size, 0}, 0, 1, computes_everything(), handle, !stream);
}

bool hwgate_in_turn(cudaStream_t stream) { return !stream_held_up(stream); }

void hwgate_in_its_turn(cudaStream_t stream, cudaHostFn_t function, uintptr_t argument) {
  submit(stream, (struct work){.kind = OPERATOR, .function = function, .to = argument});
}

bool hwgate_budget_allows(size_t size) { return budget_allows(size); }
void hwgate_trace(const char *event, const char *name, const char *detail) { trace_once(event, name, detail); }

void hwgate_note_unknown_read(void) {
  char place[TEXT_SIZE];
  python_frames(place);
  trace_unknown_read(place);
}

void hwgate_assert_fails(const char *name, const char *detail) {
  if (!context_error()) context_fail(refuse(cudaErrorAssert, "assert", name, "%s", detail));
}
