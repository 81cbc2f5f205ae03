/* A program that opens the runtime or NCCL itself, as ctypes does, would get past the preloaded functions. */
#include "entry.h"
#include <dlfcn.h>

static bool is_replaced(const char *path) {
  const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
  return !strncmp(name, "libnccl.so", 10) || !strncmp(name, "libcudart.so", 12);
}

/* The loader searches by its caller's paths, so the call to it must be a jump, which build.py's flags make it. */
void *dlopen(const char *path, int flags) {
  void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
  if (path && strstr(path, "/cuda/bindings/cyruntime.")) python_call("emulator.bindings", "redirect");
  if (!path || !is_replaced(path)) return real(path, flags);
  /* Other libraries may count on finding the real one loaded. */
  real(path, flags);
  return real("libcuda.so.1", flags & ~RTLD_GLOBAL);
}
