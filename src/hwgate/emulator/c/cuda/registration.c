/* What nvcc's generated constructors register: fat binaries, kernels and variables, by host address. */
#include "entry.h"

static struct variable {
  struct variable *next;
  const void *host;
  void *on_gpu[MAX_GPUS];
  size_t size;
} *variables;

void **__cudaRegisterFatBinary(void *wrapper) {
  CUmodule module = host_new(sizeof *module);
  module->fatbin = fatbin_unwrap(wrapper);
  return (void **)module;
}

void __cudaRegisterFatBinaryEnd(UNUSED void **module) {}

void __cudaUnregisterFatBinary(void **module) { module_unload((CUmodule)module); }

/* The arguments after `name` are always null. */
void __cudaRegisterFunction(void **module, const char *host, UNUSED char *symbol, const char *name) {
  CUfunction kernel = host_new(sizeof *kernel);
  *kernel = (struct CUfunc_st){.name = name, .module = (CUmodule)module};
  registry_add(host, kernel);
}

void __cudaRegisterVar(UNUSED void **module, char *host, UNUSED char *symbol, UNUSED const char *name,
                       UNUSED int external, size_t size) {
  LOCKED;
  struct variable *variable = host_new(sizeof *variable);
  *variable = (struct variable){.next = variables, .host = host, .size = size};
  variables = variable;
}

/* Every call that takes a kernel also takes its host address, so that serves as the handle. */
cudaError_t __cudaGetKernel(cudaKernel_t *out, const void *host) { return noted(GIVE(out, (cudaKernel_t)host)); }
cudaError_t cudaGetKernel(cudaKernel_t *out, const void *host) { return __cudaGetKernel(out, host); }
cudaError_t cudaGetFuncBySymbol(cudaFunction_t *out, const void *host) { return noted(GIVE(out, (void *)host)); }

cudaError_t cudaGetSymbolAddress(void **out, const void *host) {
  LOCKED;
  struct variable *variable = variables;
  while (variable && variable->host != host) variable = variable->next;
  if (!variable) return noted(cudaErrorInvalidSymbol);
  void **device = &variable->on_gpu[context_gpu()];
  return noted((*device ? cudaSuccess : device_allocate(device, variable->size)) ?: GIVE(out, *device));
}

cudaError_t cudaMemcpyToSymbolAsync(const void *host, const void *from, size_t size, size_t offset,
                                    enum cudaMemcpyKind kind, cudaStream_t stream) {
  void *device;
  return cudaGetSymbolAddress(&device, host) ?: cudaMemcpyAsync((char *)device + offset, from, size, kind, stream);
}

cudaError_t cudaMemcpyToSymbol(const void *host, const void *from, size_t size, size_t offset,
                               enum cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(host, from, size, offset, kind, NULL);
}
