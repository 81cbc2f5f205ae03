/* Which lanes of a tile are known. Nearly every tile is wholly one or the other, and keeps no byte for a lane. */
#include "triton.h"

const uint8_t *tile_doubts(const struct tile *tile, size_t count, uint8_t *room) {
  return tile->state == MIXED ? tile->doubts : memset(room, tile->state == UNKNOWN, count);
}

void tile_settle(struct tile *tile) {
  tile->state = !memchr(tile->doubts, 1, tile->count) ? KNOWN : memchr(tile->doubts, 0, tile->count) ? MIXED : UNKNOWN;
}

void tile_forget(struct tile *tile) {
  memset(tile->lanes, 0, (size_t)tile->count * tile->width);
  tile->state = UNKNOWN;
}

uint64_t tile_lane(const struct tile *tile, size_t lane) {
  if (tile->count == 1) lane = 0;
  return tile->width == 8 ? ((const uint64_t *)tile->lanes)[lane] : ((const uint32_t *)tile->lanes)[lane];
}
