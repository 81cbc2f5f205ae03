"""Reads TTIR, Triton's first intermediate form, as MLIR prints it: one operation to a line."""

import re
from dataclasses import dataclass, field


class Unsupported(Exception):
    """Something in a kernel that cannot be run. The message names it."""


@dataclass
class Block:
    label: str = ""
    parameters: list[str] = field(default_factory=list)
    operations: list["Operation"] = field(default_factory=list)


@dataclass
class Operation:
    name: str
    text: str
    """What follows the name, without the location."""
    results: list[str]
    operands: list[str]
    location: str
    regions: list[list[Block]] = field(default_factory=list)

    def find(self, pattern: str) -> str:
        if not (found := re.search(pattern, self.text)):
            raise Unsupported(f"this form of {self.name}")
        return found[1]

    def type(self) -> tuple[str, tuple[int, ...]]:
        """The last one on its line."""
        return parse_type(self.text.rpartition(" -> ")[2].rpartition(" to ")[2].rpartition(" : ")[2])


@dataclass
class Parameter:
    name: str
    type: str
    label: str
    """Its name in the source."""


@dataclass
class Function:
    parameters: list[Parameter]
    blocks: list[Block]


@dataclass
class Module:
    entry: str = ""
    functions: dict[str, Function] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict)

    def place(self, location: str) -> str:
        """The innermost `file:line` that is outside Triton's own library."""
        places = self._places(location)
        own = (place for place in places if not place.startswith("triton/"))
        return next(own, places[0] if places else "an unknown line")

    def _places(self, location: str) -> list[str]:
        places = []
        for file, line, alias in re.findall(r'"([^"]*)":(\d+)|(#loc\d*)', location):
            if alias:
                places += self._places(self.locations.get(alias, ""))
            else:
                # Engines and overlays share compiled kernels, so the start of the path may be another's.
                places.append(f"{_PACKAGE_ROOT.sub('', unescape(file))}:{line}")
        return places


VALUE = r"%[\w.$-]+(?:#\d+)?"
STRING = r'"(?:[^"\\]|\\.)*"'
_VALUES = re.compile(f"{STRING}|({VALUE})")
_OPERATION = re.compile(r'(?:(%[^=]*) = )?"?([\w.]+)"?(.*)')
_PACKAGE_ROOT = re.compile(r"^.*/site-packages/|^.*/(?=vllm/)")
_LOCATION = re.compile(f"{STRING}|( loc\\()")


def parse(text: str) -> Module:
    module = Module()
    # The operations whose regions are open. The first stands for the module.
    nest = [Operation("", "", [], [], "", [[Block()]])]
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("#"):
            alias, _, location = line.partition(" = ")
            module.locations[alias] = location
        elif line.startswith("}"):
            if len(nest) == 1:
                raise Unsupported("TTIR that closes a region too many")
            if line.endswith("{"):
                nest[-1].regions.append([Block()])
            else:
                nest.pop().location = _split_location(line)[1]
        elif line.startswith("^"):
            blocks = nest[-1].regions[-1]
            if not blocks[-1].operations:
                blocks.pop()
            blocks.append(Block(re.split(r"[(:]", line)[0], values_in(line)))
        else:
            operation = _operation(line)
            nest[-1].regions[-1][-1].operations.append(operation)
            if line.endswith("{"):
                operation.regions.append([Block()])
                nest.append(operation)
                if operation.name == "tt.func":
                    _add_function(module, operation)
    if len(nest) > 1 or not module.entry:
        raise Unsupported("TTIR that is cut short or has no kernel")
    return module


def values_in(text: str) -> list[str]:
    return [name for name in _VALUES.findall(text) if name]


def parse_type(text: str) -> tuple[str, tuple[int, ...]]:
    """The element and the shape. A pointer's element is `*` and what it points to."""
    if not (found := re.match(r"[ (]*(?:tensor<)?((?:\d+x)*)(!tt\.ptr<)?(!tt\.ptr|\w+)", text)):
        raise Unsupported(f"the type {text.strip()[:40]}")
    shape = tuple(int(size) for size in found[1].split("x")[:-1])
    element = found[3].replace("!tt.ptr", "*i8")
    return "*" * bool(found[2]) + element, shape


def unescape(text: str) -> str:
    def character(found: re.Match[bytes]) -> bytes:
        return bytes.fromhex(found[1].decode()) if found[1] else found[2]

    return re.sub(rb"\\(?:([0-9A-F]{2})|(.))", character, text.encode()).decode(errors="replace")


def symbol(operation: Operation) -> str:
    return operation.find(f"@({STRING}|[\\w.$-]+)").strip('"')


def _split_location(line: str) -> tuple[str, str]:
    if '"' not in line:
        text, found, location = line.rpartition(" loc(")
        return (text, location) if found else (line, "")
    start = next((found.start() for found in _LOCATION.finditer(line) if found[1]), len(line))
    return line[:start], line[start:]


def _operation(line: str) -> Operation:
    text, location = (line, "") if line.endswith("{") else _split_location(line)
    if not (found := _OPERATION.match(text)):
        raise Unsupported(f"the TTIR line `{line[:60]}`")
    results = []
    for name, count in re.findall(r"(%[\w.$-]+)(?::(\d{1,4}))?", found[1] or ""):
        results += [f"{name}#{index}" for index in range(int(count))] if count else [name]
    return Operation(found[2], found[3], results, values_in(found[3]), location)


def _add_function(module: Module, operation: Operation) -> None:
    parameters = []
    for name, rest in re.findall(f'({VALUE}): ((?:{STRING}|[^%"])*)', operation.text):
        label = re.search(r' loc\("([^"]*)"\(', rest)
        parameters.append(Parameter(name, rest, label[1] if label else name[1:]))
    module.functions[symbol(operation)] = Function(parameters, operation.regions[0])
    if not module.entry and not operation.text.startswith(" private"):
        module.entry = symbol(operation)
