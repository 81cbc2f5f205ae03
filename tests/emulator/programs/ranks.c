/* Three ranks, each a process or a thread, do what the first argument names. */
#undef NDEBUG
#include <assert.h>
#include <cuda.h>
#include <fcntl.h>
#include <nccl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 3, MIB = 1 << 20 };
#define OK(call) assert(!(call))
#define IS(name) (!strcmp(scene, name))
#define HOLDS(buffer, ...) holds(buffer, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}))

static const char *scene;
static ncclUniqueId id;
static __thread int rank, *in, *out;
static __thread ncclComm_t comm;
static __thread cudaStream_t stream;

static void holds(const void *buffer, const int *expected, size_t size) {
  int seen[RANKS];
  OK(cudaMemcpyAsync(seen, buffer, size, cudaMemcpyDeviceToHost, stream) || cudaStreamSynchronize(stream));
  assert(!memcmp(seen, expected, size));
}

static void sum(ncclComm_t among) { OK(ncclAllReduce(in, out, 1, ncclInt32, ncclSum, among, stream)); }

static size_t free_on(int device) {
  size_t left, total;
  OK(cudaSetDevice(device) || cudaMemGetInfo(&left, &total));
  return left;
}

/* Rank r holds 10r + 1, 10r + 2 and 10r + 3. */
static void values(void) {
  const int next = (rank + 1) % RANKS, last = (rank + 2) % RANKS;
  sum(comm), HOLDS(out, 33);
  OK(ncclAllReduce(in, out, 2, ncclInt32, ncclMax, comm, stream)), HOLDS(out, 21, 22);
  OK(ncclBroadcast(in, out, 2, ncclInt32, 1, comm, stream)), HOLDS(out, 11, 12);
  OK(ncclAllGather(in, out, 1, ncclInt32, comm, stream)), HOLDS(out, 1, 11, 21);
  OK(ncclReduce(in, out, 1, ncclInt32, ncclProd, 2, comm, stream)), HOLDS(out, rank == 2 ? 231 : 1);
  OK(ncclReduceScatter(in, out, 1, ncclInt32, ncclSum, comm, stream)), HOLDS(out, 33 + 3 * rank);
  OK(ncclGroupStart() || ncclSend(in, 1, ncclInt32, next, comm, stream));
  OK(ncclRecv(out, 1, ncclInt32, last, comm, stream) || ncclGroupEnd()), HOLDS(out, 10 * last + 1);

  ncclComm_t part;
  OK(ncclCommSplit(comm, rank % 2, -rank, &part, NULL));
  OK(ncclAllGather(in, out, 1, ncclInt32, part, stream)), HOLDS(out, rank == 1 ? 11 : 21);
  OK(ncclCommDestroy(part));

  cudaGraph_t graph;
  cudaGraphExec_t replay;
  OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  OK(ncclAllReduce(in, in, 1, ncclInt32, ncclSum, comm, stream));
  OK(cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiateWithFlags(&replay, graph, 0));
  OK(cudaGraphLaunch(replay, stream) || cudaGraphLaunch(replay, stream)), HOLDS(in, 99);
}

static void shares(void) {
  cudaIpcMemHandle_t handle;
  void *first;
  OK(cudaIpcGetMemHandle(&handle, in) || cudaMemcpy(out, &handle, sizeof handle, cudaMemcpyHostToDevice));
  OK(ncclBroadcast(out, out, sizeof handle, ncclChar, 0, comm, stream) || cudaStreamSynchronize(stream));
  OK(cudaMemcpy(&handle, out, sizeof handle, cudaMemcpyDeviceToHost));
  if (rank) OK(cudaIpcOpenMemHandle(&first, handle, cudaIpcMemLazyEnablePeerAccess));
  if (rank) OK(cudaMemcpy((int *)first + rank, in, sizeof(int), cudaMemcpyDeviceToDevice));
  sum(comm), HOLDS(out, 33), HOLDS(rank ? first : in, 1, 11, 21);
  sum(comm), HOLDS(out, 33);

  /* The ranks take turns by a counter in rank 0's memory, the last rank first. */
  int *common = rank ? first : in;
  if (rank < 2) OK(cuStreamWaitValue64(stream, (CUdeviceptr)(common + 8), 2 - rank, CU_STREAM_WAIT_VALUE_GEQ));
  OK(cudaMemcpyAsync(common + rank, common + rank + (rank < 2), sizeof(int), cudaMemcpyDefault, stream));
  OK(cuStreamWriteValue64(stream, (CUdeviceptr)(common + 8), 3 - rank, 0));
  sum(comm), HOLDS(common, 21, 21, 21);
  if (rank) OK(cudaIpcCloseMemHandle(first));
}

/* Each GPU has its own memory, which all processes draw on. */
static void fills(void) {
  void *large, *pinned;
  struct cudaPointerAttributes about;
  OK(cudaMallocHost(&pinned, 8) || cudaPointerGetAttributes(&about, pinned) || about.device != rank);
  if (rank == 1) OK(cudaMalloc(&large, free_on(1) - 4096ul * MIB));
  sum(comm), HOLDS(out, 33);
  assert(free_on(1) <= 4096ul * MIB && free_on(2) > 16384ul * MIB);
  assert(cudaSetDevice(RANKS) == cudaErrorInvalidDevice && !cudaSetDevice(rank));
  sum(comm), HOLDS(out, 33);
}

static void goes_wrong(void) {
  const int odd = rank == 1;
  ncclComm_t other;
  if (IS("count")) ncclAllReduce(in, out, 1 + odd, ncclInt32, ncclSum, comm, stream);
  if (IS("type")) ncclAllReduce(in, out, 1, odd ? ncclFloat32 : ncclInt32, ncclSum, comm, stream);
  if (IS("reduction")) ncclAllReduce(in, out, 1, ncclInt32, odd ? ncclMin : ncclSum, comm, stream);
  if (IS("root")) ncclBroadcast(in, out, 1, ncclInt32, odd, comm, stream);
  if (IS("order") && odd) ncclAllGather(in, out, 1, ncclInt32, comm, stream);
  if (IS("order")) sum(comm);
  if (IS("letter") && rank == 0) ncclSend(in, 2, ncclInt32, 1, comm, stream);
  if (IS("letter") && odd) ncclRecv(out, 1, ncclInt32, 0, comm, stream);
  if (IS("crossed")) ncclCommSplit(comm, 0, rank, &other, NULL), sum(odd ? other : comm), sum(odd ? comm : other);
  if (IS("all receive")) ncclRecv(out, 1, ncclInt32, (rank + 1) % RANKS, comm, stream);
  if (IS("unwritten")) cuStreamWaitValue32(stream, (CUdeviceptr)in, 99, CU_STREAM_WAIT_VALUE_EQ);
  if (IS("killed")) assert(shm_open("/hwgate-test-ranks", O_CREAT | O_RDWR, 0600) >= 0);
  if (IS("killed")) odd ? (void)raise(SIGKILL) : sum(comm);
  OK(cudaDeviceSynchronize());
}

static void *act(void *number) {
  rank = (size_t)number;
  const int own[] = {10 * rank + 1, 10 * rank + 2, 10 * rank + 3};
  OK(cudaSetDevice(rank) || cudaStreamCreate(&stream) || ncclCommInitRank(&comm, RANKS, id, rank));
  OK(cudaMalloc((void **)&in, MIB) || cudaMalloc((void **)&out, MIB));
  OK(cudaMemcpy(in, own, sizeof own, cudaMemcpyHostToDevice));
  /* Longer than it takes to find a hang. */
  if (IS("slow") && rank == 1) sleep(4);
  (IS("values") || IS("slow") || IS("threads") ? values : IS("shares") ? shares : IS("fills") ? fills : goes_wrong)();
  OK(ncclCommDestroy(comm));
  return NULL;
}

int main(int count, char **words) {
  pthread_t threads[RANKS];
  int worst = 0;
  scene = words[count - 1];
  OK(ncclGetUniqueId(&id));
  for (size_t at = 0; at < RANKS; at++) {
    if (IS("threads")) OK(pthread_create(&threads[at], NULL, act, (void *)at));
    else if (!fork()) return act((void *)at), 0;
  }
  for (int at = 0, status = 0; at < RANKS; at++) {
    IS("threads") ? pthread_join(threads[at], NULL) : wait(&status);
    worst |= WIFSIGNALED(status) ? WTERMSIG(status) != SIGKILL : WEXITSTATUS(status);
  }
  return worst;
}
