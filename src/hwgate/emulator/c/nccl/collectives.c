/* The entry points that move data. */
#include "nccl.h"

static bool holds(uintptr_t address, size_t size) { return !size || (address && range_holds(address, size)); }

static int add(enum operation operation, const void *from, void *to, size_t count, int type, int reduction, int root,
               struct ncclComm *comm, cudaStream_t stream) {
  const char *name = operation_name(operation);
  bool rooted = operation != ALL_REDUCE && operation != REDUCE_SCATTER && operation != ALL_GATHER &&
                operation != ALL_TO_ALL;
  if (!comm || comm->aborted) return nccl_refuse(NCCL_INVALID_ARGUMENT, name, "there is no such communicator");
  if (type < 0 || type >= TYPES) return nccl_refuse(NCCL_INVALID_ARGUMENT, name, "there is no type %d", type);
  if (reduction < 0 || reduction >= REDUCTIONS)
    return nccl_refuse(NCCL_INVALID_ARGUMENT, name, "there is no reduction %d", reduction);
  if (rooted && (root < 0 || root >= comm->size))
    return nccl_refuse(NCCL_INVALID_ARGUMENT, name, "there is no rank %d of %d", root, comm->size);
  if (operation <= REDUCE_SCATTER && type >= E4M3 && gpu()->capability < 90 && count)
    return nccl_refuse(NCCL_INVALID_ARGUMENT, name, "an FP8 reduction needs sm_90 or later");
  /* NCCL drops an empty collective, but matches an empty send. */
  if (!count && operation < SEND) return NCCL_OK;
  struct call call = {{operation, type, reduction, root, count, 0}, comm, stream, (uintptr_t)from, (uintptr_t)to, 0};
  if (count >> 48 || !holds(call.from, input_size(&call)) || !holds(call.to, output_size(&call)))
    return refuse(NCCL_INVALID_ARGUMENT, "bad_address", name, "%zu items do not lie in one allocation", count);
  return group_add(call);
}

#define BUFFERS const void *from, void *to, size_t count, int type
#define PLACE struct ncclComm *comm, cudaStream_t stream
#define ADD(operation, reduction, root) add(operation, from, to, count, type, reduction, root, comm, stream)

int ncclAllReduce(BUFFERS, int reduction, PLACE) { return ADD(ALL_REDUCE, reduction, -1); }
int ncclReduce(BUFFERS, int reduction, int root, PLACE) { return ADD(REDUCE, reduction, root); }
int ncclReduceScatter(BUFFERS, int reduction, PLACE) { return ADD(REDUCE_SCATTER, reduction, -1); }
int ncclBroadcast(BUFFERS, int root, PLACE) { return ADD(BROADCAST, SUM, root); }
int ncclAllGather(BUFFERS, PLACE) { return ADD(ALL_GATHER, SUM, -1); }
int ncclGather(BUFFERS, int root, PLACE) { return ADD(GATHER, SUM, root); }
int ncclScatter(BUFFERS, int root, PLACE) { return ADD(SCATTER, SUM, root); }
int ncclAlltoAll(BUFFERS, PLACE) { return ADD(ALL_TO_ALL, SUM, -1); }

int ncclBcast(void *buffer, size_t count, int type, int root, PLACE) {
  return add(BROADCAST, buffer, buffer, count, type, SUM, root, comm, stream);
}

int ncclSend(const void *from, size_t count, int type, int peer, PLACE) {
  return add(SEND, from, NULL, count, type, SUM, peer, comm, stream);
}

int ncclRecv(void *to, size_t count, int type, int peer, PLACE) {
  return add(RECEIVE, NULL, to, count, type, SUM, peer, comm, stream);
}
