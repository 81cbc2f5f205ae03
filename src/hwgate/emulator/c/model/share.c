/* Device memory that several processes map. Each keeps a copy, appends its writes to a journal, and applies the
 * others' before it reads. Callers hold the lock. */
#include "model.h"
#include <unistd.h>

static struct share {
  struct share *next;
  uint64_t id, writes; /* the machine's count of writes when this copy was last brought up to date */
  uintptr_t start;
  size_t size;
  long applied;
  bool own;
} *shares;

#define EACH_SHARE_IN(address, length)                      \
  for (struct share *s = shares; s; s = s->next)            \
    if (s->start < (address) + (length) && (address) < s->start + s->size)

static FILE *journal(uint64_t id, const char *mode) {
  char path[PATH_MAX];
  machine_path(path, "memory", id);
  return fopen(path, mode);
}

static void refresh(struct share *s) {
  if (s->writes == machine()->writes) return;
  MACHINE_LOCKED;
  s->writes = machine()->writes;
  FILE *file = journal(s->id, "rbe");
  if (!file) return;
  fseek(file, s->applied, SEEK_SET);
  parcel_read(file, s->start, 0, s->size);
  s->applied = ftell(file);
  fclose(file);
}

/* If another process wrote meanwhile, the next refresh applies both writes in the journal's order. */
static void publish(struct share *s, uintptr_t address, size_t size, bool with_bytes) {
  MACHINE_LOCKED;
  FILE *file = journal(s->id, "r+be");
  if (!file) return;
  size_t first = MAX(address, s->start), length = MIN(address + size, s->start + s->size) - first;
  fseek(file, 0, SEEK_END);
  long before = ftell(file);
  if (with_bytes) parcel_write(file, s->start, first - s->start, length);
  else parcel_write_doubt(file, first - s->start, length);
  budget_charge(ftell(file) - before);
  if (s->applied == before) s->applied = ftell(file);
  if (fclose(file)) machine_lost();
  machine()->writes++;
}

uint64_t share_create(void) {
  uint64_t id = machine_new_id();
  FILE *file = journal(id, "wbe");
  if (!file || fclose(file)) machine_lost();
  return id;
}

bool share_exists(uint64_t id) {
  FILE *file = journal(id, "rbe");
  return file && !fclose(file);
}

void share_delete(uint64_t id) {
  char path[PATH_MAX];
  machine_path(path, "memory", id);
  unlink(path);
}

void share_attach(uint64_t id, uintptr_t start, size_t size, bool own) {
  struct share *s = host_new(sizeof *s);
  *s = (struct share){.next = shares, .id = id, .writes = UINT64_MAX, .start = start, .size = size, .own = own};
  shares = s;
}

uint64_t share_detach(uintptr_t start) {
  struct share **link = &shares;
  while (*link && (*link)->start != start) link = &(*link)->next;
  struct share *s = *link;
  if (!s) return 0;
  uint64_t id = s->id;
  *link = s->next;
  free(s);
  return id;
}

uint64_t share_at(uintptr_t address) {
  EACH_SHARE_IN(address, 1) return s->id;
  return 0;
}

bool share_refresh(uintptr_t address, size_t size) {
  bool shared = false;
  EACH_SHARE_IN(address, size) refresh(s), shared = true;
  return shared && known_any(address, size);
}

void share_publish(uintptr_t address, size_t size, bool with_bytes) {
  EACH_SHARE_IN(address, size) publish(s, address, size, with_bytes);
}

void shares_doubt_own(void) {
  for (struct share *s = shares; s; s = s->next) {
    if (!s->own || !known_any(s->start, s->size)) continue;
    refresh(s);
    known_set(s->start, s->size, false);
    publish(s, s->start, s->size, false);
  }
}
