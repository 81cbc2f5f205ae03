/* The contents of device memory. Device addresses are inaccessible to the host, as on a real GPU, and the
 * bytes live in this sparse table. So no page is committed that the budget does not count.
 * Callers hold the lock. */
#include "model.h"

struct page {
  uint8_t *data; /* null while every byte equals `fill` */
  uint8_t fill;
};

static struct page **leaves;

static struct page *page_at(uintptr_t address, bool create) {
  if (!leaves) leaves = host_new(sizeof *leaves * LEAVES);
  struct page **leaf = &leaves[address / LEAF];
  if (!*leaf && create) *leaf = host_new(LEAF / PAGE * sizeof **leaf);
  return *leaf ? *leaf + address % LEAF / PAGE : NULL;
}

static size_t in_page(uintptr_t address, size_t size) { return MIN(size, PAGE - address % PAGE); }

static uint8_t *commit(struct page *page) {
  if (!page->data) {
    budget_charge(PAGE);
    page->data = memset(host_resize(NULL, PAGE), page->fill, PAGE);
  }
  return page->data;
}

void store_fill(uintptr_t to, uint8_t value, size_t size) {
  for (size_t step; (step = in_page(to, size)); to += step, size -= step) {
    struct page *page = page_at(to, value);
    if (!page || (!page->data && page->fill == value)) continue;
    if (step == PAGE) {
      if (page->data) budget_refund(PAGE);
      free(page->data);
      *page = (struct page){.fill = value};
      continue;
    }
    memset(commit(page) + to % PAGE, value, step);
  }
}

void store_write(uintptr_t to, const void *source, size_t size) {
  const uint8_t *from = source;
  for (size_t step; (step = in_page(to, size)); to += step, from += step, size -= step) {
    if (*from == from[step - 1] && !memcmp(from, from + 1, step - 1)) {
      store_fill(to, *from, step);
      continue;
    }
    struct page *page = page_at(to, true);
    memmove(commit(page) + to % PAGE, from, step);
  }
}

void store_read(void *target, uintptr_t from, size_t size) {
  uint8_t *to = target;
  for (size_t step; (step = in_page(from, size)); to += step, from += step, size -= step) {
    const struct page *page = page_at(from, false);
    if (page && page->data) memcpy(to, page->data + from % PAGE, step);
    else memset(to, page ? page->fill : 0, step);
  }
}

void store_copy(uintptr_t to, uintptr_t from, size_t size) {
  static uint8_t buffer[PAGE];
  /* Steps follow the target's pages, so that a shifted copy of a uniform region commits nothing. */
  for (size_t step; (step = in_page(to, size)); to += step, from += step, size -= step) {
    const struct page none = {0}, *first = page_at(from, false) ?: &none;
    const struct page *last = page_at(from + step - 1, false) ?: &none;
    if (!first->data && !last->data && first->fill == last->fill) {
      store_fill(to, first->fill, step);
      continue;
    }
    store_read(buffer, from, step);
    store_write(to, buffer, step);
  }
}

void store_discard(uintptr_t start, size_t size) {
  store_fill(start, 0, size);
  known_set(start, size, false);
}
