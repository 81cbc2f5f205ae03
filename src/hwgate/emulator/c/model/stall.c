/* Ranks that can never go on. No time limit decides that: every process must be seen to wait for another, with
 * nothing moving between them. A process that computes, sleeps or waits for a compiler is only slow. */
#include "model.h"
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A message that is on its way arrives well within QUIET_TICKS. Idle threads of torch and vLLM take less CPU time
 * than IDLE_SHARE. */
enum { QUIET_TICKS = 10, IDLE_SHARE = 20, FRESH_TICKS = 3, EXIT_STALLED = 87 };

static struct waiter *waiters;
static pid_t callers[64];
static bool too_many_callers;
static struct {
  unsigned fresh, gpus;
  bool collective;
} host;

static pid_t thread_id(void) { return syscall(SYS_gettid); }
static bool thread_lives(pid_t thread) { return thread && !syscall(SYS_tgkill, getpid(), thread, 0); }

void stall_note_caller(void) {
  static __thread pid_t noted;
  LOCKED;
  if (noted == thread_id()) return;
  noted = thread_id();
  size_t at = 0;
  while (at < COUNT(callers) && thread_lives(callers[at])) at++;
  if (at < COUNT(callers)) callers[at] = noted;
  else too_many_callers = true;
}

void stall_enter(struct waiter *waiter, unsigned gpus) {
  *waiter = (struct waiter){waiters, thread_id(), gpus};
  waiters = waiter;
}

void stall_leave(struct waiter *waiter) {
  struct waiter **link = &waiters;
  while (*link != waiter) link = &(*link)->next;
  *link = waiter->next;
}

void hwgate_main_thread_waits(const char *name, const char *frame, bool collective, unsigned gpus) {
  MACHINE_LOCKED;
  host.fresh = name ? FRESH_TICKS : 0, host.gpus = gpus, host.collective = collective;
  snprintf(me()->waits.name, TEXT_SIZE, "%s", name ?: "");
  snprintf(me()->waits.frame, TEXT_SIZE, "%s", frame ?: "");
}

/* One that ended before this process began belongs to an earlier program. */
static bool takes_part(struct member *member) {
  return member->watched && !member->doomed && (member_lives(member) || member->seen >= me()->started);
}

/* A rank that has yet to take its GPU may still be importing. */
static bool all_have_come(unsigned gpus) {
  uint32_t taken = 0;
  EACH_MEMBER(member) taken |= takes_part(member) ? member->contexts : 0;
  return (unsigned)__builtin_popcount(taken) >= gpus;
}

static bool thread_waits(pid_t thread) {
  for (struct waiter *waiter = waiters; waiter; waiter = waiter->next)
    if (waiter->thread == thread) return all_have_come(waiter->gpus);
  uint64_t started;
  return thread == getpid() && host.fresh && process_state(thread, &started) != 'D' && all_have_come(host.gpus);
}

/* Any thread that has called NCCL may call it again. Where none has, the main thread is the one that will. */
static bool process_waits(void) {
  bool any = false;
  for (size_t at = 0; at < COUNT(callers); at++)
    if (thread_lives(callers[at]) && (any = true) && !thread_waits(callers[at])) return false;
  return !too_many_callers && (any || thread_waits(getpid()));
}

static bool was_idle(void) {
  static int64_t before;
  struct timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  int64_t earlier = before;
  before = used.tv_sec * 1000000 + used.tv_nsec / 1000;
  return before - earlier < TICK_MS * 1000 / IDLE_SHARE;
}

void stall_look(void) {
  MACHINE_LOCKED;
  struct member *self = me();
  self->seen = machine_clock();
  bool quiet = was_idle() && process_waits();
  self->blocked = waiters || (host.fresh && host.collective);
  host.fresh -= host.fresh > 0;
  if (!quiet) machine()->moves++;
  self->quiet = quiet && self->moves == machine()->moves ? self->quiet + 1 : 0;
  self->moves = machine()->moves;
  bool blocked = false, polls = false;
  EACH_MEMBER(member) {
    if (!member->watched || member->doomed || !member_lives(member)) continue;
    if (member->moves != self->moves || member->quiet < QUIET_TICKS) return;
    blocked |= member->blocked, polls |= member->polls;
  }
  if (blocked && polls) unmodelled("a wait for a value that only a kernel may write");
  if (blocked) stall_fail("hang", "every rank waits for another");
}

static void report(struct member *member, int index) {
  const struct call_site none = {0}, *waits = member_lives(member) ? &member->waits : &none;
  const struct call_site *last = &member->last[index];
  trace_rank(index, member->ended, last, waits);
  dprintf(STDERR_FILENO, "  GPU %d: %s%s%s%s%s%s%s%s\n", index, *last->name ? last->name : "no NCCL call",
          *last->frame ? " at " : "", last->frame, member->ended ? "; its process has ended" : "",
          *waits->name ? "; waits in " : "", waits->name, *waits->frame ? " at " : "", waits->frame);
}

/* On hardware the ranks would wait for ever, some of them outside CUDA, so no error code could free them. */
void stall_fail(const char *reason, const char *detail) {
  MACHINE_LOCKED;
  stall_obey();
  trace_stall(reason, detail);
  dprintf(STDERR_FILENO, "hwgate emulator: %s: %s\n", reason, detail);
  for (unsigned index = 0; index < gpu()->count; index++)
    EACH_MEMBER(member) if (takes_part(member) && member->contexts >> index & 1) report(member, index);
  EACH_MEMBER(member) {
    member->doomed |= member->watched;
    bell_ring(&member->bell);
  }
  _exit(EXIT_STALLED);
}

void stall_obey(void) {
  if (!me()->doomed) return;
  trace_flush();
  _exit(EXIT_STALLED);
}
