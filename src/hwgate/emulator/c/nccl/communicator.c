/* The entry points that make, describe and end a communicator. One that is configured as non-blocking blocks too. */
#include "nccl.h"

#define CHECK(comm) ((comm) && !(comm)->aborted ? NCCL_OK : NCCL_INVALID_ARGUMENT)
#define ANSWER(out, value) ((out) ? (*(out) = (value), NCCL_OK) : NCCL_INVALID_ARGUMENT)

struct unique_id {
  char bytes[128];
};

static uint64_t number_of(struct unique_id id) { return field((struct bytes){(uint8_t *)id.bytes, 8}, 0, 8); }

int ncclGetVersion(int *out) { return ANSWER(out, NCCL_VERSION_CODE); }
const char *ncclGetLastError(UNUSED struct ncclComm *comm) { return nccl_last_refusal(); }

const char *ncclGetErrorString(unsigned code) {
  static const char *texts[] = {"no error", "unhandled cuda error", "unhandled system error", "internal error",
                                "invalid argument", "invalid usage"};
  return code < COUNT(texts) ? texts[code] : "unknown result code";
}

int ncclGetUniqueId(struct unique_id *out) {
  uint64_t id = machine_new_id();
  if (out) memcpy(memset(out, 0, sizeof *out), &id, sizeof id);
  return out ? NCCL_OK : NCCL_INVALID_ARGUMENT;
}

int ncclCommInitRank(struct ncclComm **out, int size, struct unique_id id, int rank) {
  return team_join(out, number_of(id), size, rank, 0, 0) ?: group_complete(*out);
}

int ncclCommInitRankConfig(struct ncclComm **out, int size, struct unique_id id, int rank, UNUSED void *config) {
  return ncclCommInitRank(out, size, id, rank);
}

int ncclCommInitRankScalable(struct ncclComm **out, int size, int rank, int count, struct unique_id *ids,
                             UNUSED void *config) {
  return count > 0 && ids ? ncclCommInitRank(out, size, *ids, rank) : NCCL_INVALID_ARGUMENT;
}

int ncclCommInitAll(struct ncclComm **out, int size, const int *devices) {
  int ordinal = context_ordinal(), code = out && size > 0 ? NCCL_OK : NCCL_INVALID_ARGUMENT;
  uint64_t id = machine_new_id();
  for (int rank = 0; !code && rank < size; rank++) {
    context_select(devices ? devices[rank] : rank);
    code = gpu_at(context_ordinal()) < 0 ? NCCL_CUDA_ERROR : team_join(out + rank, id, size, rank, 0, 0);
  }
  context_select(ordinal);
  return code ?: team_complete(*out);
}

/* The parent's ranks meet once to compare colours and keys. Each works out the ids from the parent's. */
int ncclCommSplit(struct ncclComm *parent, int colour, int key, struct ncclComm **out, UNUSED void *config) {
  if (CHECK(parent) || !out) return NCCL_INVALID_ARGUMENT;
  const uint64_t mixer = 0x9e3779b97f4a7c15u, id = (parent->id * mixer + ++parent->splits) * mixer;
  struct ncclComm *all;
  int ordinal = context_ordinal(), size = 0, rank = 0;
  context_select(ordinal_of(parent->gpu));
  int code = team_join(&all, id, parent->size, parent->rank, colour, key) ?: team_complete(all);
  for (int other = 0; !code && other < parent->size; other++) {
    const struct seat *seat = &all->team->seats[other];
    size += seat->colour == colour;
    rank += seat->colour == colour && (seat->key < key || (seat->key == key && other < parent->rank));
  }
  *out = NULL;
  if (!code && colour >= 0) code = team_join(out, id + 1 + colour, size, rank, 0, 0) ?: group_complete(*out);
  context_select(ordinal);
  return code;
}

int ncclCommFinalize(struct ncclComm *comm) {
  LOCKED;
  if (!CHECK(comm)) mark_await(comm->previous);
  return CHECK(comm);
}

int ncclCommAbort(struct ncclComm *comm) {
  if (comm) team_leave(comm);
  return NCCL_OK;
}

int ncclCommDestroy(struct ncclComm *comm) { return comm ? ncclCommFinalize(comm) ?: ncclCommAbort(comm) : NCCL_OK; }
int ncclCommGetAsyncError(struct ncclComm *comm, int *out) { return comm ? ANSWER(out, NCCL_OK) : CHECK(comm); }
int ncclCommCount(struct ncclComm *comm, int *out) { return CHECK(comm) ?: ANSWER(out, comm->size); }
int ncclCommUserRank(struct ncclComm *comm, int *out) { return CHECK(comm) ?: ANSWER(out, comm->rank); }
int ncclCommCuDevice(struct ncclComm *comm, int *out) { return CHECK(comm) ?: ANSWER(out, ordinal_of(comm->gpu)); }

/* Registering a buffer changes only the speed. */
int ncclMemAlloc(void **out, size_t size) { return device_allocate(out, size) ? NCCL_CUDA_ERROR : NCCL_OK; }
int ncclMemFree(void *pointer) { return release(pointer, DEVICE) ? NCCL_CUDA_ERROR : NCCL_OK; }
int ncclCommDeregister(struct ncclComm *comm, UNUSED void *handle) { return CHECK(comm); }
int ncclCommWindowDeregister(struct ncclComm *comm, UNUSED void *window) { return CHECK(comm); }

int ncclCommRegister(struct ncclComm *comm, void *buffer, UNUSED size_t size, void **out) {
  return CHECK(comm) ?: ANSWER(out, buffer);
}

int ncclCommWindowRegister(struct ncclComm *comm, void *buffer, size_t size, void **out, UNUSED int flags) {
  return ncclCommRegister(comm, buffer, size, out);
}
