/* How ranks find each other. */
#include "nccl.h"
#include <stdarg.h>

static __thread char last_refusal[TEXT_SIZE];

int nccl_refuse(int code, const char *call, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(last_refusal, sizeof last_refusal, format, arguments);
  va_end(arguments);
  return refuse(code, "nccl", call, "%s", last_refusal);
}

const char *nccl_last_refusal(void) { return last_refusal; }

void team_ring(struct ncclComm *comm, int rank) {
  machine()->moves++;
  bell_ring(&machine()->members[comm->team->seats[rank].member].bell);
}

int team_join(struct ncclComm **out, uint64_t id, int size, int rank, int colour, int key) {
  if (!out || rank < 0 || rank >= size)
    return nccl_refuse(NCCL_INVALID_ARGUMENT, "ncclCommInitRank", "there is no rank %d of %d", rank, size);
  if (size > (int)gpu()->count)
    return nccl_refuse(NCCL_INVALID_USAGE, "ncclCommInitRank", "%d ranks need a GPU each, and there are %u", size,
                       gpu()->count);
  if (context_use() || (size > 1 && charge_nccl(context_gpu()))) return NCCL_CUDA_ERROR;
  struct call_site site;
  snprintf(site.name, TEXT_SIZE, "ncclCommInitRank, as rank %d of %d", rank, size);
  python_frames(site.frame);
  stall_note_caller();
  MACHINE_LOCKED;
  struct ncclComm *comm = *out = host_new(sizeof *comm);
  struct team *team = machine_map("team", id, sizeof *team, NULL);
  *comm = (struct ncclComm){.id = id, .team = team, .rank = rank, .size = size, .gpu = context_gpu()};
  me()->last[comm->gpu] = site;
  team->broken |= (team->size && team->size != size) || team->seats[rank].taken;
  for (struct seat *seat = team->seats; seat < team->seats + MAX_GPUS; seat++)
    team->broken |= seat->taken && seat->gpu == comm->gpu;
  struct seat *seat = &team->seats[rank];
  if (!seat->taken) seat->member = me() - machine()->members, seat->gpu = comm->gpu;
  seat->colour = colour, seat->key = key, seat->taken = true;
  team->size = size, team->joined++;
  for (int other = 0; other < MAX_GPUS; other++)
    if (team->seats[other].taken) team_ring(comm, other);
  return NCCL_OK;
}

static bool is_settled(void *comm) {
  MACHINE_LOCKED;
  const struct team *team = ((struct ncclComm *)comm)->team;
  return team->broken || team->joined == team->size;
}

int team_complete(struct ncclComm *comm) {
  await(is_settled, comm, comm->size);
  MACHINE_LOCKED;
  if (!comm->team->broken) return NCCL_OK;
  return nccl_refuse(NCCL_INVALID_USAGE, "ncclCommInitRank",
                     "two ranks have the same number or the same GPU, or they disagree on how many there are");
}

/* The record stays, since graphs may still name it. */
void team_leave(struct ncclComm *comm) {
  MACHINE_LOCKED;
  comm->aborted = true;
  device_return(comm->gpu, comm->charged);
  comm->charged = 0;
  bell_ring(&me()->bell);
}
