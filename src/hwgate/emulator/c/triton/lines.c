/* A cache of memory in short lines, so that a scattered or transposed load need not ask the model for each lane. */
#include "triton.h"

enum { LINE_BITS = 8, LINE = 1 << LINE_BITS, INDEX_BITS = 11 };

/* A MIXED line holds nothing: its lanes are read one by one. */
static struct line {
  uint64_t tag;
  enum knowledge state;
} lines[1 << INDEX_BITS];
static uint8_t contents[1 << INDEX_BITS][LINE] __attribute__((aligned(64)));
/* The part of a tag that is above any line's number. */
static uint64_t era;
#define ONE_ERA (1ull << (48 - LINE_BITS))

static size_t index_of(uint64_t address) { return (address >> LINE_BITS) * 0x9e3779b97f4a7c15u >> (64 - INDEX_BITS); }

void lines_drop_all(void) {
  if (!(era += ONE_ERA)) memset(lines, 0, sizeof lines);
}

void lines_drop(uintptr_t start, size_t size) {
  for (uintptr_t at = start & -LINE; at < start + size; at += LINE) lines[index_of(at)].tag = 0;
}

static void fill(size_t index, uint64_t address) {
  uint64_t start = address & -LINE;
  bool known;
  lines[index] = (struct line){era | address >> LINE_BITS, MIXED};
  if (!range_holds(start, LINE)) return;
  if (memory_load(contents[index], start, LINE)) lines[index].state = KNOWN;
  else if (known_run(start, LINE, &known) == LINE) lines[index].state = UNKNOWN;
}

static inline __attribute__((always_inline)) bool gather(struct tile *out, size_t first, size_t end,
                                                         const uint64_t *addresses, const uint32_t *live,
                                                         unsigned size) {
  bool all_known = true;
  void *lanes = out->lanes;
  uint8_t *doubts = out->doubts;
  for (size_t i = first; i < end; i++) {
    uint64_t value = 0, address = addresses[i];
    bool known = true;
    if (live[i]) {
      size_t index = index_of(address);
      if (lines[index].tag != (era | address >> LINE_BITS)) fill(index, address);
      if (lines[index].state == MIXED || address % LINE > LINE - size) {
        uint64_t alone = 0;
        known = memory_load(&alone, address, size);
        value = alone;
      } else {
        memcpy(&value, contents[index] + address % LINE, size);
        known = lines[index].state == KNOWN;
      }
    }
    if (size == 8) ((uint64_t *)lanes)[i] = value;
    else ((uint32_t *)lanes)[i] = value;
    if (!known) doubts[i] = 1, all_known = false;
  }
  return all_known;
}

bool lines_gather(struct tile *out, size_t first, size_t count, const uint64_t *addresses, const uint32_t *live,
                  unsigned size) {
  switch (size) {
  case 1: return gather(out, first, first + count, addresses, live, 1);
  case 2: return gather(out, first, first + count, addresses, live, 2);
  case 4: return gather(out, first, first + count, addresses, live, 4);
  default: return gather(out, first, first + count, addresses, live, 8);
  }
}
