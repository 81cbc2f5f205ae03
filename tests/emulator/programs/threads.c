/* Threads allocate, copy and launch while the main thread forks children that do the same. */
#undef NDEBUG
#include <assert.h>
#include <cuda.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 200, FORKS = 20, FIRST_CALLS = 100, PATIENCE_SECONDS = 30 };

static const char PTX[] = ".target sm_75\n.entry k(.param .u64 p) { st.u32 [p], 1; ret; }";

static void one_round(unsigned seed) {
  unsigned in[64] = {seed, seed + 1}, out[64];
  CUdeviceptr memory;
  CUstream stream;
  CUmodule module;
  CUfunction kernel;
  assert(!cuMemAlloc(&memory, 1 << 20) && !cuStreamCreate(&stream, 0));
  assert(!cuMemcpyHtoDAsync(memory + 65500, in, sizeof in, stream) && !cuMemcpyDtoH(out, memory + 65500, sizeof out));
  assert(!memcmp(in, out, sizeof in));
  assert(!cuModuleLoadData(&module, PTX) && !cuModuleGetFunction(&kernel, module, "k"));
  assert(!cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&memory}, NULL));
  assert(!cuModuleUnload(module) && !cuStreamDestroy(stream) && !cuMemFree(memory));
}

static void *work(void *seed) {
  for (int i = 0; i < ROUNDS; i++) one_round((size_t)seed * ROUNDS + i);
  return NULL;
}

static void *one_call(void *unused) {
  assert(!cuCtxSynchronize());
  CUcontext context;
  unsigned long long named = 0, current = 0;
  assert(!cuCtxGetCurrent(&context) && !cuCtxGetId(context, &named) && !cuCtxGetId(NULL, &current));
  assert(named && named == current);
  return unused;
}

/* The library sets itself up at a process's first call, so each try needs a process that has made none. */
static void fork_during_first_call(void) {
  pthread_t thread;
  int status;
  assert(!pthread_create(&thread, NULL, one_call, NULL) && !pthread_detach(thread));
  for (int i = 0; i < 3; i++)
    if (!fork()) {
      alarm(PATIENCE_SECONDS);
      _exit(cuCtxSynchronize());
    }
  while (wait(&status) > 0) assert(!status);
  _exit(0);
}

int main(void) {
  for (int i = 0, status; i < FIRST_CALLS; i++) {
    if (!fork()) fork_during_first_call();
    assert(wait(&status) > 0 && !status);
  }
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++) assert(!pthread_create(&threads[i], NULL, work, (void *)i));
  for (int i = 0, status; i < FORKS; i++) {
    if (!fork()) {
      one_round(i);
      _exit(cuCtxSynchronize());
    }
    assert(wait(&status) > 0 && !status);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}
