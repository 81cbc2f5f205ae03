/* Ranks talk through named shared memory, which outlives a killed process. With several GPUs it is kept in the
 * machine's folder, and so goes with the job. */
#include "model.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_moved(char path[PATH_MAX], const char *name) {
  if (!getenv("HWGATE_EMULATOR_FIGURES") || gpu()->count == 1 || strchr(name += strspn(name, "/"), '/')) return false;
  mkdir(gpu()->machine, 0700);
  return snprintf(path, PATH_MAX, "%s/shm-%s", gpu()->machine, name) < PATH_MAX;
}

int shm_open(const char *name, int flags, mode_t mode) {
  char path[PATH_MAX];
  if (is_moved(path, name)) return open(path, flags | O_CLOEXEC | O_NOFOLLOW, mode);
  return ((int (*)(const char *, int, mode_t))dlsym(RTLD_NEXT, "shm_open"))(name, flags, mode);
}

int shm_unlink(const char *name) {
  char path[PATH_MAX];
  return is_moved(path, name) ? unlink(path) : ((int (*)(const char *))dlsym(RTLD_NEXT, "shm_unlink"))(name);
}
