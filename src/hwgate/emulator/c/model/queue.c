/* Work that must wait behind a collective. As on a GPU, the host goes on meanwhile, and a thread of the emulator's
 * own does the work once the other ranks have come. Callers hold the lock. */
#include "model.h"
#include <signal.h>
#include <unistd.h>

/* A real stream blocks the host far sooner, at about a thousand launches. */
enum { MOST_QUEUED = 1 << 17 };

struct item {
  struct item *next;
  struct work work;
};

static struct queue *queues;
static size_t backlog;
static _Atomic uint32_t settled;

bool mark_passed(struct mark mark) { return !mark.queue || mark.queue->done >= mark.place; }
struct mark queue_end(struct queue *queue) { return (struct mark){queue->first ? queue : NULL, queue->added}; }
bool queues_busy(void) { return backlog; }

static bool attempt(const struct work *work) {
  if (work->kind == AFTER) return mark_passed(work->after);
  if (work->kind == EXCHANGE && !work->step((void *)work->to)) return false;
  unsigned depth = work->kind == CALL || work->kind == OPERATOR ? unlock_all() : 0;
  perform(work);
  if (depth) relock(depth);
  free(work->owned);
  return true;
}

static void advance(void) {
  for (size_t before = 0; backlog != before;) {
    before = backlog;
    for (struct queue *queue = queues; queue; queue = queue->next)
      for (struct item *item; (item = queue->first) && attempt(&item->work); free(item))
        queue->first = item->next, queue->done++, backlog--, before = SIZE_MAX;
  }
}

static void *serve(void *member) {
  _Atomic uint32_t *bell = &((struct member *)member)->bell;
  for (uint64_t looked = 0;;) {
    uint32_t rung = *bell;
    {
      LOCKED;
      stall_obey();
      advance();
      bell_ring(&settled);
      uint64_t tick = machine_clock() * 1000 / sysconf(_SC_CLK_TCK);
      if (tick - looked >= TICK_MS - 10) looked = tick, stall_look();
    }
    bell_wait(bell, rung);
  }
  return NULL;
}

static void start(void *(*run)(void *)) {
  sigset_t all, before;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (pthread_create(&thread, NULL, run, me())) over_budget("the host refused a thread");
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  pthread_detach(thread);
}

void hwgate_watch(void) {
  LOCKED;
  if (me()->watched) return;
  me()->watched = true;
  start(serve);
  start(python_follow_waits);
}

CUcontext context_activate(int index) {
  context_create(index);
  if (gpu()->count > 1) hwgate_watch();
  return context_of(index);
}

int context_use(void) { return context_activate(context_gpu())->error; }

void await(bool (*ready)(void *), void *subject, unsigned gpus) {
  LOCKED;
  if (ready(subject)) return;
  hwgate_watch();
  struct waiter waiter;
  stall_enter(&waiter, gpus);
  while (!ready(subject)) {
    uint32_t rung = settled;
    unsigned depth = unlock_all();
    void *paused = python_pause();
    bell_wait(&settled, rung);
    python_resume(paused);
    relock(depth);
  }
  stall_leave(&waiter);
}

static bool has_passed(void *mark) { return mark_passed(*(struct mark *)mark); }
void mark_await(struct mark mark) { await(has_passed, &mark, 0); }

void queues_await(int index) {
  LOCKED;
  for (struct queue *queue = queues; queue; queue = queue->next)
    if (index < 0 || queue->gpu == index) mark_await(queue_end(queue));
}

void queue_follow(struct queue *queue, struct mark mark) {
  if (mark.queue != queue && !mark_passed(mark)) queue_add(queue, (struct work){.kind = AFTER, .after = mark});
}

void queue_add(struct queue *queue, struct work work) {
  if (!queue->first && attempt(&work)) return;
  hwgate_watch();
  /* The caller may reuse pageable memory as soon as the call returns. */
  if (work.kind == COPY && range_at(work.from).kind == PAGEABLE)
    work.from = (uintptr_t)(work.owned = memcpy(host_resize(NULL, work.size), (void *)work.from, work.size));
  if (!queue->added++) queue->next = queues, queues = queue;
  struct item *item = host_new(sizeof *item);
  item->work = work;
  queue->last = *(queue->first ? &queue->last->next : &queue->first) = item;
  backlog++;
  if (queue->added - queue->done > MOST_QUEUED) mark_await(queue_end(queue));
}
