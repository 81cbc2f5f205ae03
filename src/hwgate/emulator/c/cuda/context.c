/* Versions, device selection and the calls on a context. */
#include "entry.h"
#include <stdatomic.h>

static _Atomic size_t limits[] = {
    [CU_LIMIT_STACK_SIZE] = 1024, [CU_LIMIT_PRINTF_FIFO_SIZE] = 1 << 20, [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 << 20};

static __thread int stack[16];
static __thread unsigned pushed;

static int check_visible(void) { return gpus_visible() ? cudaSuccess : cudaErrorNoDevice; }

/* The CUDA version that first knew this architecture, where that is later than 12.0. */
static unsigned first_cuda(unsigned capability) {
  switch (capability) {
  case 100: case 120: return 12080;
  case 103: case 121: return 12090;
  default: return capability < 100 ? 0 : 13000;
  }
}

/* A runtime works on any driver of its own major version or a later one, if that driver knows the GPU. */
static int check_driver(void) {
  unsigned runtime = CUDART_VERSION / 1000 * 1000, product = first_cuda(gpu()->capability);
  if (gpu()->driver_cuda >= MAX(runtime, product)) return cudaSuccess;
  trace_driver_need(MAX(runtime, product));
  if (gpu()->driver_cuda < product)
    return refuse(cudaErrorNoDevice, "driver", gpu()->driver, "too old for sm_%u", gpu()->capability);
  return refuse(cudaErrorInsufficientDriver, "driver", gpu()->driver, "too old for CUDA %u", runtime / 1000);
}

/* No context at all means the current one. */
static int ordinal_for(CUcontext context) { return context ? ordinal_of(context_index(context)) : context_ordinal(); }
static int check_context(CUcontext context) { return ordinal_for(context) < 0 ? CUDA_ERROR_INVALID_CONTEXT : 0; }

static int get_limit(size_t *out, unsigned limit) {
  return limit < COUNT(limits) ? GIVE(out, limits[limit]) : unmodelled("context limit %u", limit);
}

static int set_limit(unsigned limit, size_t value) {
  if (limit >= COUNT(limits)) return unmodelled("context limit %u", limit);
  limits[limit] = value;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *out) { return noted(GIVE(out, gpu()->driver_cuda)); }
cudaError_t cudaRuntimeGetVersion(int *out) { return noted(GIVE(out, CUDART_VERSION)); }
/* Torch counts the GPUs before it first uses one. */
cudaError_t cudaGetDeviceCount(int *out) {
  static atomic_flag started = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&started)) python_call("inside.values", "start");
  return noted(check_driver() ?: GIVE(out, gpus_visible()) ?: check_visible());
}

cudaError_t cudaGetDevice(int *out) { return noted(check_driver() ?: GIVE(out, context_ordinal())); }
cudaError_t cudaDeviceGetLimit(size_t *out, enum cudaLimit limit) { return noted(get_limit(out, limit)); }
cudaError_t cudaDeviceSetLimit(enum cudaLimit limit, size_t value) { return noted(set_limit(limit, value)); }
cudaError_t cudaDeviceSynchronize(void) { return noted(streams_wait()); }

cudaError_t cudaSetDevice(int device) {
  int code = check_driver() ?: check_visible() ?: check_device(device);
  if (!code) context_select(device), context_use();
  return noted(code);
}

CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : check_visible(); }
CUresult cuDriverGetVersion(int *out) { return GIVE(out, gpu()->driver_cuda); }
CUresult cuDeviceGetCount(int *out) { return GIVE(out, gpus_visible()); }
CUresult cuDeviceGet(CUdevice *out, int ordinal) { return check_device(ordinal) ?: GIVE(out, ordinal); }
CUresult cuCtxGetDevice(CUdevice *out) { return GIVE(out, context_ordinal()); }
CUresult cuCtxGetId(CUcontext context, unsigned long long *out) {
  return check_context(context) ?: GIVE(out, ordinal_for(context) + 1ULL);
}
CUresult cuCtxGetLimit(size_t *out, CUlimit limit) { return get_limit(out, limit); }
CUresult cuCtxSetLimit(CUlimit limit, size_t value) { return set_limit(limit, value); }
CUresult cuCtxSynchronize(void) { return streams_wait(); }
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return check_device(device); }
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode *out) { return GIVE(out, CU_MODULE_LAZY_LOADING); }

CUresult cuCtxGetDevice_v2(CUdevice *out, CUcontext context) {
  return check_context(context) ?: GIVE(out, ordinal_for(context));
}

CUresult cuCtxGetCurrent(CUcontext *out) {
  return GIVE(out, context_exists(context_gpu()) ? context_of(context_gpu()) : NULL);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!check_context(context)) context_select(ordinal_for(context));
  return check_context(context);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (pushed == COUNT(stack)) return unmodelled("contexts pushed %u deep", pushed);
  if (!check_context(context)) stack[pushed++] = context_ordinal();
  return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext *out) {
  if (out) *out = context_of(context_gpu());
  if (pushed) context_select(stack[--pushed]);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  int code = cuCtxPushCurrent(context);
  if (!code) code = streams_wait(), cuCtxPopCurrent(NULL);
  return code;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
  return check_device(device) ?: GIVE(out, context_activate(gpu_at(device)));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  return check_device(device) ?: GIVE(flags, 0) ?: GIVE(active, context_exists(gpu_at(device)));
}
