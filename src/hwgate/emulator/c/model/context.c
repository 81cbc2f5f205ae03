/* The GPUs that this process can see, and the primary context of each. There is no other kind of context. */
#include "model.h"
#include <unistd.h>

static struct CUctx_st contexts[MAX_GPUS];
static _Atomic bool any_failed;
static __thread int selected;

static struct {
  pid_t fixed_in;
  int count, gpus[MAX_GPUS];
} visible;

void gpu_uuid(char text[UUID_SIZE], int index) {
  snprintf(text, UUID_SIZE, "GPU-68776761-7465-2d65-6d75-6c61746564%02x", (uint8_t)index);
}

static int gpu_named(const char *word) {
  char uuid[UUID_SIZE], *end;
  for (unsigned index = 0; !strncmp(word, "GPU-", 4) && index < gpu()->count; index++) {
    gpu_uuid(uuid, index);
    if (!strncmp(word, uuid, strcspn(word, ","))) return index;
  }
  long index = strtol(word, &end, 10);
  return end > word && index >= 0 && index < gpu()->count ? index : -1;
}

/* The list ends before its first bad entry. Once a process has a context, changing the variable does nothing. */
static void read_visible(void) {
  if (visible.fixed_in == getpid()) return;
  const char *list = getenv("CUDA_VISIBLE_DEVICES");
  unsigned listed = 0;
  for (visible.count = 0; visible.count < (int)gpu()->count; visible.count++) {
    int index = list ? gpu_named(list) : visible.count;
    if (index < 0 || listed >> index & 1) return;
    listed |= 1u << (visible.gpus[visible.count] = index);
    if (list) list += strcspn(list, ","), list += *list == ',';
  }
}

int gpus_visible(void) {
  LOCKED;
  return read_visible(), visible.count;
}

int gpu_at(int ordinal) {
  LOCKED;
  return ordinal >= 0 && ordinal < gpus_visible() ? visible.gpus[ordinal] : -1;
}

int ordinal_of(int index) {
  for (int ordinal = gpus_visible(); ordinal--;)
    if (gpu_at(ordinal) == index) return ordinal;
  return -1;
}

bool gpus_are_peers(int one, int other) { return one != other && gpu()->link != NO_PEERS; }
bool gpus_multicast(void) { return gpu()->count > 1 && gpu()->link == NVLINK && gpu()->capability >= 90; }

void context_select(int ordinal) { selected = ordinal; }
int context_ordinal(void) { return selected; }
int context_gpu(void) { return gpu()->count > 1 ? MAX(gpu_at(selected), 0) : 0; }
CUcontext context_of(int index) { return &contexts[index]; }
bool context_exists(int index) { return me()->contexts >> index & 1; }
int context_error(void) { return any_failed ? contexts[context_gpu()].error : 0; }

int context_index(CUcontext context) {
  for (int index = 0; index < MAX_GPUS; index++)
    if (context == &contexts[index]) return index;
  return -1;
}

int context_fail(int code) {
  any_failed = true;
  return contexts[context_gpu()].error = code;
}

void context_create(int index) {
  LOCKED;
  if (context_exists(index)) return;
  read_visible();
  visible.fixed_in = getpid();
  me()->contexts |= 1u << index;
}
