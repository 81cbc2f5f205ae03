/* Device memory that a real driver, cuBLAS and NCCL take for themselves. docs/memory.md gives each figure's source. */
#include "model.h"

/* Code is loaded at a kernel's first launch, into blocks of 2 MiB. */
int charge_kernel(size_t code_size) {
  enum { BLOCK = 2 << 20 };
  static size_t spares[MAX_GPUS];
  LOCKED;
  size_t *spare = &spares[context_gpu()];
  size_t more = code_size > *spare ? (code_size - *spare + BLOCK - 1) / BLOCK * BLOCK : 0;
  int code = more ? device_take(context_gpu(), more) : cudaSuccess;
  if (!code) *spare += more - code_size;
  return code;
}

/* cuBLAS loads other kernels as the batch grows. Here each power of two up to 1,024 has its own. */
int charge_blas(size_t batch) {
  static bool on_each[MAX_GPUS][11];
  LOCKED;
  bool *loaded = on_each[context_gpu()];
  size_t power = 0;
  while (power + 1 < COUNT(*on_each) && (size_t)1 << power < batch) power++;
  int code = loaded[power] ? cudaSuccess : device_take(context_gpu(), 14 << 20);
  loaded[power] = !code;
  return code;
}

size_t graph_bytes(size_t nodes) { return nodes * (8 << 10); }

/* NCCL's own kernels, which its first communicator loads. */
int charge_nccl(int index) {
  static bool loaded[MAX_GPUS];
  LOCKED;
  int code = loaded[index] ? cudaSuccess : device_take(index, 190 << 20);
  loaded[index] = !code;
  return code;
}

/* The buffers of a communicator's channels, of which a faster link has more. NCCL connects them at first use. */
size_t communicator_bytes(bool collectives) {
  size_t mebibytes = gpu()->link != NVLINK ? 24 : !collectives ? 192 : gpus_multicast() ? 770 : 520;
  return mebibytes << 20;
}
