"""The test of a case: the file that is kept beside its record, or else one made from its workload."""

import ast
from dataclasses import dataclass
from pathlib import Path

from hwgate.cases.records import Case
from hwgate.commands.upstream.generating import WRITTEN, generate
from hwgate.emulator.activate import MOST_GPUS
from hwgate.errors import InputError
from hwgate.system.files import read_text

PACKAGES = ("pytest", "torch", "vllm")


@dataclass(frozen=True)
class UpstreamTest:
    text: str
    origin: Path | None
    """None if it was generated."""
    gpus: int
    """What it sets NUM_GPUS to. With none it runs on no device."""
    notes: tuple[str, ...] = ()


def upstream_test(case: Case) -> UpstreamTest:
    path = case.path.with_suffix("") / WRITTEN
    if path.exists():
        text = read_text(path)
        tree = _parsed(text, path)
        if foreign := sorted(imported_packages(tree) - set(PACKAGES)):
            raise InputError(f"{path} imports {', '.join(foreign)}. Import only {', '.join(PACKAGES)}.")
        return UpstreamTest(text, path, _gpus(case, tree, path))
    if not case.workload:
        raise InputError(
            f"{case.id} has no [workload] to make a test from. Write the test in {path}; "
            "see docs/upstream.md."
        )
    if case.workload.values:
        raise InputError(
            f"{case.id} is about wrong values, which a generated test with dummy weights cannot see. "
            f"Write the test in {path}; see docs/upstream.md."
        )
    text, notes = generate(case, case.workload)
    return UpstreamTest(text, None, _gpus(case, _parsed(text, case.path), case.path), notes)


def imported_packages(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names.add("." * node.level + (node.module or "").partition(".")[0])
    return names


def _parsed(text: str, path: Path) -> ast.Module:
    try:
        return ast.parse(text, path.name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{path} does not give valid Python: {error}. Correct it.") from None


def _gpus(case: Case, tree: ast.Module, path: Path) -> int:
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name("NUM_GPUS")], value) | ast.AnnAssign(ast.Name("NUM_GPUS"), _, value):
                count = value.value if isinstance(value, ast.Constant) else None
                if type(count) is not int or not 0 <= count <= MOST_GPUS:
                    raise InputError(f"{path}: the number of GPUs must be a plain number up to {MOST_GPUS}.")
                if count and case.device == "cpu":
                    raise InputError(f"{path} sets NUM_GPUS, and the case's device is cpu. Remove that line.")
                return count
    return 0
