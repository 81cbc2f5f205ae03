"""Writes a program in the format that c/triton/program.c reads."""

import array
from collections import defaultdict
from collections.abc import Collection

from hwgate.inside.values.kernels import analysis
from hwgate.inside.values.kernels.analysis import ACCESSES, WRITES
from hwgate.inside.values.kernels.steps import Program, Scope, Step, Tile

# As in triton.h.
FOLLOWED, FETCHED, POLLS = 1, 2, 4
POINTER, WRITTEN, TABLE, TARGET = 1, 2, 4, 8
GROUP, LINE = 16, 64

# Costs are in lanes of one addition. A plain check runs a launch whole if its allowance covers that.
STEP_COST = 30
LANE_COSTS = {"load": 6, "store": 8, "library": 20, "atomic": 500, "gather": 10}
INTEGERS_ONLY, STORES_INTEGERS, STORES_FLOATS = 400_000_000, 8_000_000, 100_000


def pack_failure(name: str, reason: str) -> bytes:
    """A program that only says why it cannot run."""
    return _Packer(Program()).finish(name, reason, 0)


def pack(name: str, program: Program, arguments: int) -> bytes:
    # A loop that waits has no result, but what follows it would be wrong without it.
    roots = (step for step in analysis.walk(program.grid) if step.action in (*WRITES, "assert", "while"))
    needed = analysis.needed_for(roots)
    analysis.prune(program.setup, needed)
    analysis.prune(program.grid, needed)
    return _Packer(program).finish(name, "", arguments)


def _listed(numbers: Collection[int]) -> list[int]:
    return [len(numbers), *numbers]


def _cost(step: Step) -> int:
    lanes = (step.out or step.inputs[0]).count
    if step.action == "dot":
        return lanes * step.data[3] // 4
    return STEP_COST + lanes * LANE_COSTS.get(step.action, 1)


class _Packer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.steps = [*program.setup.steps, *analysis.walk(program.grid)]
        self.fetched = analysis.address_slice(self.steps)
        self.origins = analysis.Origins()
        self.origin_flags = [0] * len(program.origins)
        self.texts: dict[str, int] = {}
        self.strings = bytearray()
        self.tiles: dict[Tile, int] = {}

    def text(self, text: str) -> int:
        if text not in self.texts:
            self.texts[text] = len(self.strings)
            self.strings += text.encode(errors="replace") + b"\0"
        return self.texts[text]

    def tile(self, tile: Tile | None) -> int:
        return -1 if tile is None else self.tiles.setdefault(tile, len(self.tiles))

    def finish(self, name: str, failure: str, arguments: int) -> bytes:
        program = self.program
        steps: list[int] = []
        data: list[int] = []
        for step in self.steps:
            inner = list(analysis.walk(step.body)) if step.body else []
            flags = FOLLOWED | FETCHED if step in self.fetched else FOLLOWED * (step.action in ACCESSES)
            flags |= POLLS * any(each.polls for each in inner)
            inputs = [self.tile(tile) for tile in (*step.inputs, None, None, None, None)[:4]]
            steps += self.text(step.action), self.text(step.primitive), self.tile(step.out), *inputs
            steps += len(data), self.text(step.text), flags, min(_cost(step), 1 << 30), len(inner)
            data += self._data(step, inner)
        self._mark_tables()
        lines, size = self._allocate()
        tiles = [number for tile in self.tiles for number in (lines[tile], tile.count, tile.width)]
        origins = [
            n for pair in zip(map(self.text, program.origins), self.origin_flags, strict=True) for n in pair
        ]
        allowance = STORES_INTEGERS if program.has_floats else INTEGERS_ONLY
        header = [
            *(self.text(name), self.text(failure), len(self.tiles), len(self.steps), len(program.origins)),
            *(
                arguments,
                len(data),
                len(program.setup.steps),
                max((tile.count for tile in self.tiles), default=0),
            ),
            *(allowance if program.stores_integers else STORES_FLOATS, size),
        ]
        return array.array("i", header + tiles + steps + origins + data).tobytes() + self.strings

    def _data(self, step: Step, inner: list[Step]) -> list[int]:
        if step.action in ACCESSES:
            origins = sorted(self.origins.of(step.inputs[0]))
            if not origins:
                raise ValueError("a pointer with no origin")
            for origin in origins:
                self.origin_flags[origin] |= POINTER | WRITTEN * (step.action in WRITES)
            return [step.data[0], *_listed(origins), step.data[1]]
        if not step.body:
            return list(step.data)
        assigned = dict.fromkeys(
            each.out for each in inner if each.out and each.out.scope.depth < step.body.depth
        )
        written = {
            origin for each in inner if each.action in WRITES for origin in self.origins.of(each.inputs[0])
        }
        data = _listed([self.tile(tile) for tile in assigned]) + _listed(sorted(written))
        if step.action == "for":
            followed = [tile for tile in assigned if tile.writers[0] in self.fetched]
            amounts = {tile: analysis.growth(tile, step.body) for tile in followed}
            data += _listed([self.tile(each) for pair in amounts.items() if pair[1] for each in pair])
            data += _listed([self.tile(tile) for tile, amount in amounts.items() if not amount])
        return data

    def _mark_tables(self) -> None:
        for step in reversed(self.steps):
            if step.action == "origin" and self.origin_flags[step.data[0]] & WRITTEN:
                for origins, flag in zip(self.origins.behind(step.inputs[0]), (TABLE, TARGET), strict=True):
                    for origin in origins:
                        self.origin_flags[origin] |= flag

    def _allocate(self) -> tuple[dict[Tile, int], int]:
        """Each tile's first line in the arena, and the arena's size. A dead tile's room is reused."""
        lines: dict[Tile, int] = {}
        free: dict[int, list[int]] = defaultdict(list)
        spans = _lifetimes(self.program)
        events = [(2 * time + ends, tile) for tile, span in spans.items() for ends, time in enumerate(span)]
        end = 0
        for time, tile in sorted(events, key=lambda event: event[0]):
            size = -(-tile.count // GROUP) * GROUP * tile.width // LINE
            if time % 2:
                free[size].append(lines[tile])
            elif free[size]:
                lines[tile] = free[size].pop()
            else:
                lines[tile], end = end, end + size
        return lines, end


def _lifetimes(program: Program) -> dict[Tile, list[int]]:
    """When each tile is first and last needed. What a body uses from outside lasts for all of it."""
    spans: dict[Tile, list[int]] = {}
    clock = 0

    def mention(tiles: Collection[Tile], start: int) -> None:
        for tile in tiles:
            spans.setdefault(tile, [start, clock])[1] = clock

    def visit(scope: Scope) -> list[Tile]:
        nonlocal clock
        outer: dict[Tile, None] = {}
        for step in scope.steps:
            start = clock = clock + 1
            tiles = [*step.inputs, *filter(None, [step.out])]
            mention(tiles, start)
            if step.body:
                tiles += visit(step.body)
                for tile in tiles:
                    spans[tile][0] = min(spans[tile][0], start)
                mention(tiles, start)
            outer.update((tile, None) for tile in tiles if tile.scope.depth < scope.depth)
        return list(outer)

    visit(program.setup)
    mention(visit(program.grid), 0)
    return spans
