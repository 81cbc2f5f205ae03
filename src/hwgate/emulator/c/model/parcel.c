/* Device memory as a file that another process can read: runs of bytes, each known or not. Callers hold the lock. */
#include "model.h"

struct run {
  uint64_t offset, size;
  enum { BYTES, REPEATED, UNCHANGED } form; /* BYTES follow the record */
  uint8_t value, known, unused[2];
};

static uint8_t buffer[PAGE];

static void put(FILE *file, struct run run) {
  if (run.size && !fwrite(&run, sizeof run, 1, file)) machine_lost();
}

void parcel_write(FILE *file, uintptr_t base, size_t offset, size_t size) {
  bool known;
  struct run open = {0};
  for (size_t step; size; offset += step, size -= step) {
    step = known_run(base + offset, MIN(size, PAGE), &known);
    store_read(buffer, base + offset, step);
    struct run run = {.offset = offset, .size = step, .value = *buffer, .known = known};
    run.form = memcmp(buffer, buffer + 1, step - 1) ? BYTES : REPEATED;
    if (run.form == REPEATED && open.size && open.value == run.value && open.known == known) {
      open.size += step;
      continue;
    }
    put(file, open);
    open = run.form == REPEATED ? run : (struct run){0};
    if (run.form == BYTES && (put(file, run), !fwrite(buffer, step, 1, file))) machine_lost();
  }
  put(file, open);
}

void parcel_write_doubt(FILE *file, size_t offset, size_t size) {
  put(file, (struct run){.offset = offset, .size = size, .form = UNCHANGED});
}

void parcel_read(FILE *file, uintptr_t to, size_t offset, size_t size) {
  for (struct run run; fread(&run, sizeof run, 1, file);) {
    /* A writer that was killed may have left half a record. */
    if (run.form == BYTES && (run.size > PAGE || !fread(buffer, run.size, 1, file))) return;
    size_t first = MAX(run.offset, offset), end = MIN(run.offset + run.size, offset + size);
    if (first >= end) continue;
    if (run.form == BYTES) store_write(to + first - offset, buffer + first - run.offset, end - first);
    if (run.form == REPEATED) store_fill(to + first - offset, run.value, end - first);
    known_set(to + first - offset, end - first, run.known);
  }
}
