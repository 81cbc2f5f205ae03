"""The pytest plugin of the sweep of vLLM's kernel tests. It is copied beside them, and runs in the engine.

It picks the cases, by a rule that looks only at their names and parameters, and logs what each launched.
"""

import fnmatch
import hashlib
import json
import math
import signal
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
PLAN = json.loads((HERE / "plan.json").read_text("utf-8"))
launched: set[str] = set()


def size(value: object) -> float:
    """A rough measure of work: the product of a case's positive integers."""
    if isinstance(value, list):
        return max(1, sum(map(size, value)))
    if isinstance(value, tuple):
        return math.prod(map(size, value))
    return max(1, value) if type(value) is int else 1


def parameters(item: Any) -> dict[str, Any]:
    return dict(item.callspec.params) if hasattr(item, "callspec") else {}


def chosen(cases: list[pytest.Item], count: int) -> list[pytest.Item]:
    """From the smallest quarter of a function's cases, in the order of their names' hashes."""
    shuffled = sorted(cases, key=lambda item: hashlib.sha256(item.nodeid.encode()).digest())
    smallest = sorted(shuffled, key=lambda item: size(tuple(parameters(item).values())))
    return sorted(smallest[: max(count, len(cases) // 4)], key=shuffled.index)[:count]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    functions = defaultdict(list)
    for item in items:
        functions[item.nodeid.partition("[")[0]].append(item)
    items.clear()
    for function, cases in functions.items():
        file, _, name = function.partition("::")
        entry = PLAN["files"][file]
        counts = [count for pattern, count in entry["take"].items() if fnmatch.fnmatchcase(name, pattern)]
        counts += [entry["take"].get(name.rpartition("::")[2], 0)]
        for key, allowed in entry.get("where", {}).items():
            cases = [item for item in cases if parameters(item).get(key) in allowed]
        items += chosen(cases, counts[0])
    for item in items:
        log(item.nodeid, "chosen")
    items[:] = [item for item in items if item.nodeid not in PLAN["done"]]

    from triton import knobs

    knobs.runtime.launch_enter_hook.add(lambda metadata: launched.add(metadata.get()["name"]))


def pytest_runtest_logstart(nodeid: str) -> None:
    if time.time() > PLAN["deadline"]:
        pytest.exit("out of time", 0)
    launched.clear()
    log(nodeid, "started")
    # Python could not interrupt a kernel, so the signal is left to end the process.
    signal.setitimer(signal.ITIMER_PROF, PLAN["cpu_seconds"])


def pytest_runtest_logfinish(nodeid: str) -> None:
    left, _ = signal.setitimer(signal.ITIMER_PROF, 0)
    log(nodeid, "finished", kernels=sorted(launched), seconds=round(PLAN["cpu_seconds"] - left, 1))


def log(test: str, event: str, **facts: object) -> None:
    with (HERE / "log.jsonl").open("a", encoding="utf-8") as file:
        file.write(json.dumps({"test": test, "event": event, **facts}) + "\n")
