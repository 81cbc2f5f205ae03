/* NVIDIA's entry points: the runtime, the driver, cuBLAS and NVML. Each translates its arguments for the model. */
#pragma once
#include "../model/model.h"
#include <library_types.h>

#define PCI_BUS_ID "0000:%02x:00.0"
#define UUID_BYTES "hwgate-emulated" /* and the index as the last byte */

static inline int check_device(int ordinal) { return gpu_at(ordinal) < 0 ? cudaErrorInvalidDevice : cudaSuccess; }
static inline int pci_bus(int index) { return index + 1; }

/* peer.c */
int check_peers(int one, int other);

/* errors.c: every runtime call passes its result through this, for cudaGetLastError. */
cudaError_t noted(int code);

/* blas.c; both return a cublasStatus_t */
int blas_check_types(const char *call, cudaDataType a, cudaDataType b);
/* Counts one product as a launch, and hands it the result's buffer. */
int blas_launch(const char *call, cudaStream_t stream, size_t batch, void *result);

/* entry_points.c; the table is generated from the engine's headers, newest version first */
struct entry_point {
  const char *name;
  int since;
  void *function;
};
extern const struct entry_point entry_points[];
