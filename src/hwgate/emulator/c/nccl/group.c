/* Groups. A call outside any group is a group of its own. */
#include "nccl.h"

static __thread struct {
  unsigned depth;
  struct call *calls;
  size_t count, capacity;
} group;

/* Such a call stands for a communicator that is yet to be completed. */
static bool is_joining(const struct call *call) { return call->state == DONE; }

int ncclGroupStart(void) { return group.depth++, NCCL_OK; }

int ncclGroupEnd(void) {
  if (!group.depth) return nccl_refuse(NCCL_INVALID_USAGE, "ncclGroupEnd", "no group has been started");
  if (--group.depth || !group.count) return NCCL_OK;
  char frame[TEXT_SIZE];
  python_frames(frame);
  stall_note_caller();
  int code = NCCL_OK;
  struct call *calls = group.calls, *end = calls + group.count, *part = host_new(group.count * sizeof *part);
  for (struct call *call = calls; call < end && !code; call++) {
    struct ncclComm *comm = call->comm;
    size_t count = 0;
    if (comm && is_joining(call)) code = team_complete(comm);
    else if (comm) {
      for (struct call *same = call; same < end; same++)
        if (same->comm == comm) part[count++] = *same, same->comm = NULL;
      code = exchange_submit(part, count, frame);
    }
  }
  free(part);
  free(calls);
  group.calls = NULL, group.count = group.capacity = 0;
  return code;
}

int group_add(struct call call) {
  ncclGroupStart();
  if (group.count == group.capacity)
    group.calls = host_resize(group.calls, (group.capacity = group.capacity * 2 + 1) * sizeof call);
  group.calls[group.count++] = call;
  return ncclGroupEnd();
}

int group_complete(struct ncclComm *comm) { return group_add((struct call){.comm = comm, .state = DONE}); }
