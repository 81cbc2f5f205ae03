/* Which bytes of device memory hold what a GPU would hold. Any other holds a guess. Callers hold the lock. */
#include "model.h"

enum { BITMAP = PAGE / 8 };

/* A page is null if none of it is known, `WHOLE` if all is, and otherwise has a bit for each byte. */
static uint64_t whole;
#define WHOLE (&whole)

static struct leaf {
  unsigned knowing; /* pages that are not null */
  uint64_t *pages[LEAF / PAGE];
} **leaves;

static struct leaf *leaf_at(uintptr_t address, bool create) {
  if (!leaves) leaves = host_new(sizeof *leaves * LEAVES);
  struct leaf **leaf = &leaves[address / LEAF];
  if (!*leaf && create) *leaf = host_new(sizeof **leaf);
  return *leaf && (create || (*leaf)->knowing) ? *leaf : NULL;
}

static void set_bits(uint64_t *bits, size_t first, size_t count, bool known) {
  for (size_t step; (step = MIN(count, 64 - first % 64)); first += step, count -= step) {
    uint64_t mask = UINT64_MAX >> (64 - step) << first % 64;
    bits[first / 64] = known ? bits[first / 64] | mask : bits[first / 64] & ~mask;
  }
}

static void set_in_page(struct leaf *leaf, uintptr_t start, size_t size, bool known) {
  uint64_t **page = &leaf->pages[start % LEAF / PAGE], *uniform = known ? WHOLE : NULL;
  if (*page == uniform) return;
  bool mixed = *page && *page != WHOLE;
  leaf->knowing -= *page != NULL;
  if (size == PAGE) {
    if (mixed) free(*page), budget_refund(BITMAP);
    *page = uniform;
  } else {
    if (!mixed) budget_charge(BITMAP), *page = memset(host_resize(NULL, BITMAP), known ? 0 : 0xff, BITMAP);
    set_bits(*page, start % PAGE, size, known);
  }
  leaf->knowing += *page != NULL;
}

void known_set(uintptr_t start, size_t size, bool known) {
  for (size_t step; size; start += step, size -= step) {
    struct leaf *leaf = leaf_at(start, known);
    step = MIN(size, leaf ? PAGE - start % PAGE : LEAF - start % LEAF);
    if (leaf) set_in_page(leaf, start, step, known);
  }
}

static size_t count_bits(const uint64_t *bits, size_t first, size_t most, bool known) {
  for (size_t at = first; at < first + most; at += 64 - at % 64) {
    uint64_t others = (known ? ~bits[at / 64] : bits[at / 64]) >> at % 64;
    if (others) return MIN(at + __builtin_ctzll(others) - first, most);
  }
  return most;
}

size_t known_run(uintptr_t start, size_t size, bool *known) {
  *known = false;
  size_t done = 0;
  for (size_t step; done < size; done += step) {
    uintptr_t at = start + done;
    const struct leaf *leaf = leaf_at(at, false);
    const uint64_t *page = leaf ? leaf->pages[at % LEAF / PAGE] : NULL;
    bool mixed = page && page != WHOLE;
    if (!done) *known = mixed ? page[at % PAGE / 64] >> at % 64 & 1 : page == WHOLE;
    step = MIN(size - done, leaf ? PAGE - at % PAGE : LEAF - at % LEAF);
    size_t alike = mixed ? count_bits(page, at % PAGE, step, *known) : (page == WHOLE) == *known ? step : 0;
    if (alike < step) return done + alike;
  }
  return size;
}

bool known_any(uintptr_t start, size_t size) {
  bool known;
  return known_run(start, size, &known) < size || known;
}

bool known_all(uintptr_t start, size_t size) {
  bool known;
  return !size || (known_run(start, size, &known) == size && known);
}
