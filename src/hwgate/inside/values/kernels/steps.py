"""The program that a kernel becomes: steps on tiles, in nested scopes. c/triton/ runs them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field


@dataclass(eq=False, slots=True)
class Tile:
    count: int
    width: int
    """The bytes in a lane, 4 or 8."""
    scope: "Scope"
    writers: list["Step"] = field(default_factory=list)
    """One, unless the tile is a variable."""


@dataclass(eq=False, slots=True)
class Step:
    action: str
    scope: "Scope"
    out: Tile | None
    inputs: tuple[Tile, ...]
    primitive: str = ""
    data: tuple[int, ...] = ()
    text: str = ""
    body: "Scope | None" = None
    polls: bool = False
    """It reads what another program may be about to write."""


@dataclass(eq=False, slots=True)
class Scope:
    depth: int
    repeats: bool
    steps: list[Step] = field(default_factory=list)
    owner: Step | None = None


class Program:
    """Its outermost scope runs once for a launch, and the one inside that for each program of the grid."""

    def __init__(self) -> None:
        self.setup = Scope(0, repeats=False)
        self.scope = self.grid = Scope(1, repeats=True)
        self._open = [self.setup, self.grid]
        self.origins: list[str] = []
        """The names of the arguments, and then of the integers that become pointers."""
        self.has_floats = self.stores_integers = False
        self._made: dict[tuple[object, ...], Tile] = {}

    def pure(
        self,
        action: str,
        count: int,
        width: int,
        *inputs: Tile,
        primitive: str = "",
        data: tuple[int, ...] = (),
    ) -> Tile:
        """A step that depends on its inputs alone. It is made once, outside every loop that it can leave."""
        key = action, count, width, inputs, primitive, data
        if (tile := self._made.get(key)) is None or tile.scope not in self._open:
            depth = max((each.scope.depth for each in inputs), default=0)
            # To leave a branch for no other gain would only add work.
            while depth < self.scope.depth and not self._open[depth + 1].repeats:
                depth += 1
            scope = self._open[depth]
            tile = self._made[key] = Tile(count, width, scope)
            tile.writers.append(Step(action, scope, tile, inputs, primitive, data))
            scope.steps.append(tile.writers[0])
        return tile

    def tile(self, count: int, width: int) -> Tile:
        return Tile(count, width, self.scope)

    def here(
        self,
        action: str,
        out: Tile | None,
        *inputs: Tile,
        primitive: str = "",
        data: tuple[int, ...] = (),
        text: str = "",
        body: Scope | None = None,
    ) -> Step:
        """A step that keeps its place."""
        step = Step(action, self.scope, out, inputs, primitive, data, text, body)
        self.scope.steps.append(step)
        if out:
            out.writers.append(step)
        if body:
            body.owner = step
        return step

    @contextlib.contextmanager
    def nested(self, *, repeats: bool = False) -> Iterator[Scope]:
        """A body. Add its branch or loop afterwards, so that what moved out of the body comes first."""
        self.scope = Scope(len(self._open), repeats)
        self._open.append(self.scope)
        yield self.scope
        self._open.pop()
        self.scope = self._open[-1]
