/* Matches each call with the other ranks' and moves its bytes. A rank posts a call when its stream comes to it.
 * Collectives match in the order of posting, and sends with receives in the order of each pair of ranks. */
#include "nccl.h"
#include <unistd.h>

struct exchange {
  char frame[TEXT_SIZE];
  size_t count;
  struct call calls[];
};

const char *operation_name(enum operation operation) {
  return (const char *[]){"ncclAllReduce", "ncclReduce", "ncclReduceScatter", "ncclBroadcast", "ncclAllGather",
                          "ncclGather", "ncclScatter", "ncclAlltoAll", "ncclSend", "ncclRecv"}[operation];
}

static bool reduces(struct note note) { return note.operation <= REDUCE_SCATTER; }
static size_t part_size(struct note note) { return note.count * type_size(note.type); }

size_t input_size(const struct call *call) {
  bool is_root = call->note.root == call->comm->rank;
  switch (call->note.operation) {
  case RECEIVE: return 0;
  case BROADCAST: return part_size(call->note) * is_root;
  case SCATTER: return part_size(call->note) * call->comm->size * is_root;
  case REDUCE_SCATTER: case ALL_TO_ALL: return part_size(call->note) * call->comm->size;
  default: return part_size(call->note);
  }
}

size_t output_size(const struct call *call) {
  bool is_root = call->note.root == call->comm->rank;
  switch (call->note.operation) {
  case SEND: return 0;
  case REDUCE: return part_size(call->note) * is_root;
  case GATHER: return part_size(call->note) * call->comm->size * is_root;
  case ALL_GATHER: case ALL_TO_ALL: return part_size(call->note) * call->comm->size;
  default: return part_size(call->note);
  }
}

static const char *in_words(char text[100], struct note note) {
  static const char *types[] = {"int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64",
                                "bfloat16", "float8_e4m3", "float8_e5m2"};
  static const char *reductions[] = {", sum", ", product", ", max", ", min", ", average"};
  int at = snprintf(text, 100, "%s of %zu %s%s", operation_name(note.operation), note.count, types[note.type],
                    reduces(note) ? reductions[note.reduction] : "");
  const char *role = note.operation == SEND ? "to" : note.operation == RECEIVE ? "from" : "root";
  if (note.root >= 0) snprintf(text + at, 100 - at, ", %s %d", role, note.root);
  return text;
}

static void check_match(int rank, struct note mine, int peer, struct note theirs) {
  bool same_kind = mine.operation == RECEIVE || (mine.operation == theirs.operation && mine.root == theirs.root);
  if (same_kind && mine.count == theirs.count && mine.type == theirs.type && mine.reduction == theirs.reduction) return;
  if (peer < rank && mine.operation != RECEIVE) return check_match(peer, theirs, rank, mine);
  char detail[300], one[100], other[100];
  snprintf(detail, sizeof detail, "rank %d calls %s, but rank %d calls %s", rank, in_words(one, mine), peer,
           in_words(other, theirs));
  stall_fail("mismatch", detail);
}

static void forget(struct note *note) {
  char path[PATH_MAX];
  if (note->parcel) machine_path(path, "parcel", note->parcel), unlink(path);
  note->parcel = 0;
}

static FILE *open_parcel(uint64_t id, const char *mode) {
  char path[PATH_MAX];
  machine_path(path, "parcel", id);
  return fopen(path, mode) ?: (machine_lost(), NULL);
}

/* Pinned host memory may stand for device memory, and is copied through a spare range of the latter. */
static uintptr_t spare_take(size_t size) {
  uintptr_t start = (uintptr_t)reserve(whole_pages(size), PAGE);
  range_add((struct range){.start = start, .size = size, .kind = OPENED});
  return start;
}

static void spare_return(uintptr_t start) { release_now((void *)start, OPENED); }

static void move(uintptr_t to, uintptr_t from, size_t size) {
  perform(&(struct work){.kind = COPY, .to = to, .from = from, .size = size});
}

enum { SMALL_GUESS = 1024 };

static struct note pack(const struct call *call) {
  struct note note = call->note;
  size_t size = input_size(call);
  uintptr_t from = call->from;
  if (!size) return note;
  if (!on_device(from)) move(from = spare_take(size), call->from, size);
  share_refresh(from, size);
  /* Small guesses, such as tokens, are worth passing on. Activations are not. */
  if (known_any(from, size) || size <= SMALL_GUESS) {
    FILE *file = open_parcel(note.parcel = machine_new_id(), "wbe");
    parcel_write(file, from, 0, size);
    if (fclose(file)) machine_lost();
  }
  if (from != call->from) spare_return(from);
  return note;
}

static void unpack(uintptr_t to, struct note note, int part) {
  if (!note.parcel) return;
  FILE *file = open_parcel(note.parcel, "rbe");
  parcel_read(file, to, part * part_size(note), part_size(note));
  fclose(file);
}

static void assemble(uintptr_t to, const struct call *call, const struct note *notes) {
  struct note note = call->note;
  int rank = call->comm->rank, size = call->comm->size;
  int part = note.operation == REDUCE_SCATTER || note.operation == SCATTER || note.operation == ALL_TO_ALL ? rank : 0;
  if (note.operation == BROADCAST || note.operation == SCATTER || note.operation == RECEIVE)
    return unpack(to, notes[note.root], part);
  for (int from = 0; from < size; from++) {
    bool folds = reduces(note) && from;
    uintptr_t place = folds ? spare_take(part_size(note)) : to + from * part_size(note);
    unpack(place, notes[from], part);
    if (folds) reduce_into(to, place, note), spare_return(place);
  }
  if (reduces(note)) reduce_finish(to, note, size);
}

/* `notes` has one for each rank, with no parcel where that rank sent nothing of use. */
static void deliver(const struct call *call, const struct note *notes) {
  size_t size = output_size(call);
  int parcels = 0, ranks = call->comm->size;
  for (int rank = 0; rank < ranks; rank++) parcels += notes[rank].parcel != 0;
  if (reduces(call->note) && (parcels < ranks || (call->note.type >= E4M3 && ranks > 1))) parcels = 0;
  if (!size || (!parcels && on_device(call->to))) {
    if (size) memory_fill(call->to, 0, 1, size, false);
    return;
  }
  uintptr_t result = spare_take(size);
  if (parcels) assemble(result, call, notes);
  move(call->to, result, size);
  spare_return(result);
}

static void step_collective(struct call *call) {
  struct ncclComm *comm = call->comm;
  struct seat *seats = comm->team->seats, *own = &seats[comm->rank];
  bool posts = call->state == UNSTARTED;
  if (posts) forget(&own->notes[++own->posted % 2]), own->notes[own->posted % 2] = pack(call);
  call->state = POSTED;
  struct note notes[MAX_GPUS] = {0};
  int come = 0;
  for (int rank = 0; rank < comm->size; rank++)
    if (seats[rank].posted >= own->posted)
      check_match(comm->rank, call->note, rank, notes[rank] = seats[rank].notes[own->posted % 2]), come++;
  if (come < comm->size) return;
  deliver(call, notes);
  call->state = DONE;
  for (int rank = 0; posts && rank < comm->size; rank++)
    if (rank != comm->rank) team_ring(comm, rank);
}

static void step_send(struct call *call) {
  struct letter *letter = &call->comm->team->seats[call->comm->rank].to[call->note.root];
  if (call->state == UNSTARTED) letter->note = pack(call), letter->sent++, team_ring(call->comm, call->note.root);
  call->state = letter->received == letter->sent ? DONE : POSTED;
}

static void step_receive(struct call *call) {
  int peer = call->note.root;
  struct letter *letter = &call->comm->team->seats[peer].to[call->comm->rank];
  call->state = POSTED;
  if (letter->received == letter->sent) return;
  struct note notes[MAX_GPUS] = {0};
  check_match(call->comm->rank, call->note, peer, notes[peer] = letter->note);
  deliver(call, notes);
  forget(&letter->note);
  letter->received++;
  team_ring(call->comm, peer);
  call->state = DONE;
}

static void announce(const struct exchange *exchange, const struct call *call) {
  char words[100];
  struct call_site *site = &me()->last[call->comm->gpu];
  snprintf(site->name, TEXT_SIZE, "%s, as rank %d of %d", in_words(words, call->note), call->comm->rank,
           call->comm->size);
  strcpy(site->frame, exchange->frame);
  machine()->moves++;
}

/* Calls of a group go on side by side, except those that share a lane: the collectives, or one way to one peer. */
static bool step(void *data) {
  MACHINE_LOCKED;
  struct exchange *exchange = data;
  struct call *first = exchange->calls, *end = first + exchange->count;
  uint64_t busy = 0;
  for (bool moved = !first->comm->aborted; moved;) {
    moved = false, busy = 0;
    for (struct call *call = first; call < end; call++) {
      enum operation operation = call->note.operation;
      int lane = operation < SEND ? 2 * MAX_GPUS : 2 * call->note.root + (operation == SEND);
      unsigned before = call->state;
      if (before == DONE || busy >> lane & 1) continue;
      if (before == UNSTARTED) announce(exchange, call);
      (operation == SEND ? step_send : operation == RECEIVE ? step_receive : step_collective)(call);
      moved |= call->state != before;
      busy |= (uint64_t)(call->state != DONE) << lane;
    }
  }
  if (busy) return false;
  for (struct call *call = first; call < end; call++) {
    if (call->state != DONE) deliver(call, (struct note[MAX_GPUS]){0});
    call->state = UNSTARTED; /* for a graph's next replay */
  }
  return true;
}

/* NCCL runs a communicator's part of a group as one kernel, which every stream of that part waits for. */
static void join_streams(const struct call *calls, size_t count, bool before) {
  struct CUstream_st *leader, *other;
  for (const struct call *call = calls + 1; call < calls + count; call++) {
    if (stream_find(calls->stream, &leader) || stream_find(call->stream, &other) || leader->capture) continue;
    queue_follow(before ? &leader->queue : &other->queue, stream_end(before ? other : leader));
  }
}

static int connect_channels(const struct call *call) {
  struct ncclComm *comm = call->comm;
  bool collective = call->note.operation < SEND;
  if (comm->size == 1 || comm->connected[collective]) return cudaSuccess;
  int code = device_take(comm->gpu, communicator_bytes(collective));
  if (!code) comm->connected[collective] = true, comm->charged += communicator_bytes(collective);
  return code;
}

int exchange_submit(const struct call *calls, size_t count, const char *frame) {
  LOCKED;
  int ordinal = context_ordinal(), code = cudaSuccess;
  for (size_t i = 0; !code && i < count; i++) code = connect_channels(calls + i);
  if (code) return NCCL_CUDA_ERROR;
  struct exchange *exchange = host_new(sizeof *exchange + count * sizeof *calls);
  strcpy(exchange->frame, frame);
  memcpy(exchange->calls, calls, (exchange->count = count) * sizeof *calls);
  /* The default stream is that of the communicator's GPU. */
  context_select(ordinal_of(calls->comm->gpu));
  join_streams(calls, count, true);
  code = submit(calls->stream, (struct work){.kind = LAUNCH, .contained = true})
             ?: submit(calls->stream, (struct work){.kind = EXCHANGE, .to = (uintptr_t)exchange, .owned = exchange,
                                                    .step = step, .previous = &calls->comm->previous});
  join_streams(calls, count, false);
  context_select(ordinal);
  if (code) free(exchange);
  else trace_launch(operation_name(calls->note.operation), NULL);
  return code ? NCCL_CUDA_ERROR : NCCL_OK;
}
