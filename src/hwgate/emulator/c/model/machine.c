/* What the processes of one job share. It lies in the files of one folder, so a killed process leaves nothing else. */
#include "model.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static struct machine *state;
static struct member *self;
static pid_t attached;
static unsigned depth;

void machine_path(char path[PATH_MAX], const char *kind, uint64_t id) {
  snprintf(path, PATH_MAX, "%s/%s-%llx", gpu()->machine, kind, (unsigned long long)id);
}

void machine_lost(void) { stop("cannot write the state of the GPUs. Check that its folder exists and has room."); }

void *machine_map(const char *kind, uint64_t id, size_t size, void (*prepare)(void *)) {
  char path[PATH_MAX];
  machine_path(path, kind, id);
  mkdir(gpu()->machine, 0700);
  int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || TEMP_FAILURE_RETRY(flock(file, LOCK_EX)) || ftruncate(file, size)) machine_lost();
  void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (shared == MAP_FAILED) machine_lost();
  if (prepare) prepare(shared);
  /* The mapping keeps the file open, and would keep its lock too. */
  flock(file, LOCK_UN);
  close(file);
  return shared;
}

char process_state(pid_t pid, uint64_t *started) {
  char text[1024] = {0}, letter = 0;
  snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
  int file = open(text, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  text[MAX(size, 0)] = 0;
  /* The name may hold anything. The state follows it, and the start time is 19 fields further on. */
  const char *at = strrchr(text, ')');
  if (at) letter = at[2];
  for (int field = 0; at && field < 20; field++) at = strchr(at + 1, ' ');
  *started = at ? strtoull(at, NULL, 10) : 0;
  return letter;
}

bool member_lives(struct member *member) {
  if (member == self || !member->pid || member->ended) return member == self;
  uint64_t started = 0;
  char letter = process_state(member->pid, &started);
  member->ended = !letter || letter == 'Z' || started != member->started;
  return !member->ended;
}

uint64_t machine_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * sysconf(_SC_CLK_TCK) + now.tv_nsec / (1000000000 / sysconf(_SC_CLK_TCK));
}

static void prepare_state(void *shared) {
  struct machine *fresh = shared;
  if (fresh->last_id) return;
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&fresh->mutex, &kind);
  fresh->last_id = 1;
}

static void take_mutex(void) {
  if (pthread_mutex_lock(&state->mutex) == EOWNERDEAD) pthread_mutex_consistent(&state->mutex);
}

/* A process that has ended keeps its place while there is room, so that a report of a hang can name it. */
static struct member *vacancy(void) {
  if (state->count < MAX_MEMBERS) return &state->members[state->count++];
  EACH_MEMBER(member) if (!member_lives(member)) return member;
  over_budget("more than 256 processes use the GPUs at once");
}

/* A forked child opens the folder afresh, so each boot of a pool can have a new one. */
struct machine *machine(void) {
  LOCKED;
  if (attached == getpid()) return state;
  attached = getpid();
  self = NULL;
  state = machine_map("state", 0, sizeof *state, prepare_state);
  take_mutex();
  self = vacancy();
  *self = (struct member){.pid = attached, .seen = machine_clock()};
  process_state(attached, &self->started);
  pthread_mutex_unlock(&state->mutex);
  return state;
}

struct member *me(void) { return machine(), self; }

int machine_lock(void) {
  lock();
  machine();
  if (!depth++) take_mutex();
  return 0;
}

void machine_unlock(int *held) {
  if (!--depth) pthread_mutex_unlock(&state->mutex);
  unlock(held);
}

uint64_t machine_new_id(void) {
  MACHINE_LOCKED;
  return ++state->last_id;
}

void bell_ring(_Atomic uint32_t *bell) {
  ++*bell;
  syscall(SYS_futex, bell, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

void bell_wait(_Atomic uint32_t *bell, uint32_t rung) {
  syscall(SYS_futex, bell, FUTEX_WAIT, rung, &(struct timespec){.tv_nsec = TICK_MS * 1000000}, NULL, 0);
}
