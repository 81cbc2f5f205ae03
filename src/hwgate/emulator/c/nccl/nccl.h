/* NCCL. The types follow its public header, which an engine built from source may lack. A function that returns
 * `int` returns an ncclResult_t. A file uses only those listed above it. */
#pragma once
#include "../model/model.h"

enum { NCCL_OK, NCCL_CUDA_ERROR, NCCL_INVALID_ARGUMENT = 4, NCCL_INVALID_USAGE };
enum { INT8, UINT8, INT32, UINT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64, BFLOAT16, E4M3, E5M2, TYPES };
enum { SUM, PRODUCT, MAXIMUM, MINIMUM, AVERAGE, REDUCTIONS };
enum operation { ALL_REDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALL_GATHER, GATHER, SCATTER, ALL_TO_ALL, SEND, RECEIVE };

/* What the ranks must agree on, and the file with this rank's input. */
struct note {
  enum operation operation;
  int type, reduction, root; /* the root of a send or a receive is its peer */
  size_t count;
  uint64_t parcel; /* 0 where the input is a kernel's result */
};

/* reduce.c */
size_t type_size(int type);
/* Folds `other` into `sum`, both in device memory. */
void reduce_into(uintptr_t sum, uintptr_t other, struct note note);
void reduce_finish(uintptr_t sum, struct note note, int ranks);

/* team.c: a communicator, as all its ranks see it */
struct team {
  int size, joined;
  bool broken;
  struct seat {
    _Atomic bool taken;
    int member, gpu, colour, key;
    /* No rank gets two collectives ahead of another, so two notes are enough. */
    uint64_t posted;
    struct note notes[2];
    struct letter {
      uint64_t sent, received;
      struct note note;
    } to[MAX_GPUS];
  } seats[MAX_GPUS];
};
struct ncclComm {
  uint64_t id, splits;
  struct team *team;
  int rank, size, gpu;
  bool aborted, connected[2];
  size_t charged;
  struct mark previous;
};
PRINTF(3) int nccl_refuse(int code, const char *call, const char *format, ...);
const char *nccl_last_refusal(void);
int team_join(struct ncclComm **out, uint64_t id, int size, int rank, int colour, int key);
/* Waits for the other ranks to join. */
int team_complete(struct ncclComm *comm);
void team_ring(struct ncclComm *comm, int rank);
void team_leave(struct ncclComm *comm);

/* exchange.c: the calls that one rank makes together on one communicator */
struct call {
  struct note note;
  struct ncclComm *comm;
  cudaStream_t stream;
  uintptr_t from, to;
  enum { UNSTARTED, POSTED, DONE } state;
};
const char *operation_name(enum operation operation);
size_t input_size(const struct call *call);
size_t output_size(const struct call *call);
int exchange_submit(const struct call *calls, size_t count, const char *frame);

/* group.c */
/* Each is put off until the outermost group ends. */
int group_add(struct call call);
int group_complete(struct ncclComm *comm);
int ncclGroupStart(void);
int ncclGroupEnd(void);
