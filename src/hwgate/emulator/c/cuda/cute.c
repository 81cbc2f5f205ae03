/* NVIDIA's CuTe DSL links the runtime statically, but its generated code reaches that copy through
 * exported wrappers with a leading underscore. These stand in for the wrappers that a launch needs. */
#include "entry.h"

int _cudaGetDevice(int *out) { return cudaGetDevice(out); }
int _cudaGetDeviceCount(int *out) { return cudaGetDeviceCount(out); }
int _cudaSetDevice(int device) { return cudaSetDevice(device); }
int _cudaDeviceGetAttribute(int *out, int id, int device) { return cuDeviceGetAttribute(out, id, device); }
int _cuDeviceGet(CUdevice *out, int ordinal) { return cuDeviceGet(out, ordinal); }
int _cudaLibraryLoadData(CUmodule *out, const void *code) { return cuModuleLoadData(out, code); }
int _cudaLibraryUnload(CUlibrary library) { return cuLibraryUnload(library); }
int _cudaFuncSetAttribute(CUfunction key, int id, int value) { return cuFuncSetAttribute(key, id, value); }

int _cudaLibraryGetKernel(CUkernel *out, CUlibrary library, const char *name) {
  return cuLibraryGetKernel(out, library, name);
}

int _cuKernelGetAttribute(int *out, int id, CUkernel key, int device) {
  return cuKernelGetAttribute(out, id, key, device);
}

int _cudaKernelSetAttributeForDevice(CUkernel key, int id, int value, int device) {
  return cuKernelSetAttribute(id, value, key, device);
}

int _cudaLaunchKernelEx(const cudaLaunchConfig_t *config, const void *key, void **arguments) {
  return cudaLaunchKernelExC(config, key, arguments);
}

/* Generated code calls this before each launch. The DSL's own version counts devices with its static runtime. */
int cuda_dialect_init_library_once(CUlibrary *state, int (*load)(CUlibrary *), int (*prepare)(CUlibrary *, int device),
                                   void (*raise)(const char *kind, const char *message)) {
  int code = cudaSuccess;
  {
    LOCKED;
    CUlibrary library = *state;
    if (!library) code = load(&library) ?: prepare ? prepare(&library, context_ordinal()) : cudaSuccess;
    if (!code) *state = library;
  }
  if (code) raise("RuntimeError", cudaGetErrorString(code));
  return code ? -1 : 0;
}

void cuda_dialect_unload_library_once(CUlibrary *state) {
  LOCKED;
  if (*state) cuLibraryUnload(*state);
  *state = NULL;
}

CUresult _cuTensorMapEncodeTiled(CUtensorMap *out, int type, unsigned rank, void *address, const cuuint64_t *sizes,
                                 const cuuint64_t *strides, const unsigned *box, const unsigned *steps, int interleave,
                                 int swizzle, int promotion, int fill) {
  return cuTensorMapEncodeTiled(out, type, rank, address, sizes, strides, box, steps, interleave, swizzle, promotion,
                                fill);
}
