"""Which of a program's steps are needed, which lead to addresses, and where its pointers come from."""

from collections.abc import Iterable, Iterator

from hwgate.inside.values.kernels.steps import Scope, Step, Tile

ACCESSES = ("load", "store", "atomic")
WRITES = ("store", "atomic")


def walk(scope: Scope) -> Iterator[Step]:
    for step in scope.steps:
        yield step
        if step.body:
            yield from walk(step.body)


def needed_for(steps: Iterable[Step]) -> set[Step]:
    """These steps, those that give their inputs, and the branches and loops around them all."""
    found: set[Step] = set()
    waiting = list(steps)
    while waiting:
        step = waiting.pop()
        if step not in found:
            found.add(step)
            for tile in step.inputs:
                waiting += tile.writers
            if step.scope.owner:
                waiting.append(step.scope.owner)
    return found


def prune(scope: Scope, needed: set[Step]) -> None:
    scope.steps = [step for step in scope.steps if step in needed]
    for step in scope.steps:
        if step.body:
            prune(step.body, needed)


def address_slice(steps: list[Step]) -> set[Step]:
    """The steps whose results decide an address, a mask or an assertion, or whether one is reached."""
    roots = [step for step in steps if step.action == "assert"]
    for step in steps:
        if step.action in ACCESSES:
            roots += [*step.inputs[0].writers, *step.inputs[1].writers, *filter(None, [step.scope.owner])]
    return needed_for(roots)


class Origins:
    def __init__(self) -> None:
        self._found: dict[Tile, set[int]] = {}

    def of(self, pointer: Tile) -> set[int]:
        if pointer not in self._found:
            found: set[int] = set()
            seen, waiting = set(), [pointer]
            while waiting:
                if (tile := waiting.pop()) in self._found:
                    found |= self._found[tile]
                elif tile not in seen:
                    seen.add(tile)
                    for step in tile.writers:
                        if step.action in ("argument", "origin"):
                            found.add(step.data[0])
                        elif step.action in ("select", "concat"):
                            waiting += step.inputs[-2:]
                        else:
                            waiting += step.inputs[:1]
            self._found[pointer] = found
        return self._found[pointer]

    def behind(self, integer: Tile) -> tuple[set[int], set[int]]:
        """The tables that an address was loaded from, and the arguments that it was worked out from."""
        tables: set[int] = set()
        arguments: set[int] = set()
        seen, waiting = set(), [integer]
        while waiting:
            if (tile := waiting.pop()) not in seen and tile.width == 8:
                seen.add(tile)
                for step in tile.writers:
                    if step.action in ACCESSES:
                        tables |= self.of(step.inputs[0])
                    elif step.action == "argument":
                        arguments.add(step.data[0])
                    else:
                        waiting += step.inputs
        return tables, arguments


def growth(variable: Tile, body: Scope) -> Tile | None:
    """What each round of a loop adds to a variable, if that is always the same."""
    [assignment] = [step for step in variable.writers if step.scope is body]
    update = assignment.inputs[0].writers[0]
    if update.primitive in ("add_i32", "add_i64"):
        for old, amount in (update.inputs, update.inputs[::-1]):
            if old.scope is body and old.writers[0].inputs == (variable,) and amount.scope.depth < body.depth:
                return amount
    return None
