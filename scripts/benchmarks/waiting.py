"""How long common commands take, beside another commit of hwgate in the same run.

Each side is a fresh clone with a cache of its own. The parts run in the order given, and each but `saved`
starts with empty compile caches.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from hwgate.core.result import Result, Verdict, document
from hwgate.device import all_gpus

ROOT = Path(__file__).resolve().parents[2]
# The kernel holds each check to the goal for memory, builds included.
EAGER = ("--memory", "6GiB", "--", "--enforce-eager")
SAVED_CELLS = 16_000


@dataclass(frozen=True)
class Side:
    clone: Path
    cache: Path

    def time(self, *words: object, status: tuple[int, ...] = (0,)) -> float:
        env = os.environ | {"HWGATE_CACHE": str(self.cache)}
        argv = [self.clone / "scripts" / "hwgate", *map(str, words)]
        began = time.monotonic()
        done = subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode not in status:
            sys.exit(f"{argv} ended with status {done.returncode}: {done.stderr[-2000:]}")
        return time.monotonic() - began

    def cold(self, *words: object, status: tuple[int, ...] = (0,)) -> float:
        for folder in ("compiled", "verdicts"):
            shutil.rmtree(self.cache / folder, ignore_errors=True)
        return self.time(*words, status=status)


def show(title: str, new: float, old: float, goal: int) -> None:
    print(f"{title:34} {new:7.1f} s  baseline {old:7.1f} s  {old / new:4.1f} times faster (goal {goal})")


def import_seconds(side: Side, engine: str) -> float:
    command = ("exec", "--engine", engine, "--gpu", "sm80", "--", "python", "-c", "from vllm import LLM")
    return min(side.time(*command) for _ in range(2))


def first(sides: list[Side], engine: str) -> None:
    """It must come first, while nothing is installed."""
    new, old = (side.time("check", "dense", "--gpu", "sm80", "--engine", engine, *EAGER) for side in sides)
    show("fresh clone to an eager verdict", new, old, 2)
    uv, began = sides[0].clone / ".venv" / "bin" / "uv", time.monotonic()
    with tempfile.TemporaryDirectory(dir=sides[0].clone.parent) as bare:
        python = f"{bare}/env/bin/python"
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, f"{bare}/env"], check=True)
        install = [uv, "pip", "install", "-q", "--cache-dir", f"{bare}/uv", "--python", python]
        subprocess.run([*install, f"vllm=={engine}"], check=True)
        subprocess.run([python, "-c", "from vllm import LLM"], check=True, capture_output=True)
        floor = time.monotonic() - began
    print(f"{'a bare install and import':34} {floor:7.1f} s  hwgate takes {new / floor:.1f} times (goal 2)")


def fp8(sides: list[Side], engine: str) -> None:
    words = ("check", "dense", "--gpu", "sm80", "--engine", engine, *EAGER, "--kv-cache-dtype", "fp8")
    show("an FP8 KV cache on sm80", *(side.cold(*words) for side in sides), 4)


def moe(sides: list[Side], engine: str) -> None:
    """The baseline takes hours. It runs only when named: see the warning in docs/measurements.md."""
    floor = import_seconds(sides[0], engine)
    for model, gpu in (("moe-fp8", "sm90"), ("moe-nvfp4", "sm120")):
        taken = sides[0].cold("check", model, "--gpu", gpu, "--engine", engine, *EAGER, status=(0, 1))
        print(
            f"{f'{model} on {gpu}':34} {taken:7.1f} s  {taken / floor:.0f} imports of {floor:.1f} s (goal 40)"
        )


def repro(sides: list[Side], engine: str) -> None:
    for side in sides:
        side.time("engines", "add", "0.24.0", "0.30.0", "0.35.0")
    show("a bare repro", *(side.cold("repro") for side in sides), 2)


def select(sides: list[Side], engine: str) -> None:
    show(
        "the select matrix", *(side.cold("matrix", "--engine", engine, status=(0, 1, 3)) for side in sides), 3
    )


def write_results(path: Path, cells: int, seed: int) -> None:
    """Made-up results of a fleet. One in fifty differs between two seeds."""
    gpus, chance, results = all_gpus(), random.Random(seed), []
    candidates = [
        {"role": "linear", "name": f"Kernel{n}", "reason": "it needs another GPU"} for n in range(6)
    ]
    for number in range(cells):
        gpu, model = gpus[number % len(gpus)], f"org/model-{number // len(gpus)}"
        result = Result(
            f"0.{seed}.0", gpu.id, "emulated", Verdict.STARTS, f"hwgate check {model} --gpu {gpu.id}",
            model=model, flags=["--enforce-eager"], depth="boot", device_name=gpu.name, stage="generate",
            selected={"attention": "FLASH_ATTN"}, candidates=candidates, not_checked=["output values"],
            changes=[f"layers: {20 + number // len(gpus) % 60} -> 5"],
        )  # fmt: skip
        broken = replace(result, verdict=Verdict.CRASHES, signature="RuntimeError: no kernel")
        results.append(broken if chance.random() < 0.01 else result)
    path.write_text(json.dumps(document(results), indent=2))


def saved(sides: list[Side], engine: str) -> None:
    folder = sides[0].clone.parent
    for side in sides:
        side.time("--version")
    for cells in (SAVED_CELLS // 4, SAVED_CELLS):
        old, new = folder / "old.json", folder / "new.json"
        write_results(old, cells, 1)
        write_results(new, cells, 2)
        for words in (("diff",), ("diff", "--json"), ("merge", "--json")):
            title = f"{' '.join(words)}, 2 files of {old.stat().st_size >> 20} MiB"
            show(title, *(side.time(*words, old, new, status=(1,)) for side in sides), 3)


PARTS = {part.__name__: part for part in (first, fp8, moe, repro, select, saved)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [name for name in PARTS if name != "moe"]
    parser.add_argument("parts", nargs="*", default=usual, help=f"of {', '.join(PARTS)}")
    parser.add_argument("--baseline", default="4972638", help="a commit of this repository")
    parser.add_argument("--engine", default="0.35.0")
    parser.add_argument(
        "--cache", type=Path, help="take the engines from this cache, and empty its compile caches"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)}")
    with tempfile.TemporaryDirectory(prefix="hwgate-bench-") as name:
        sides = []
        for label, commit in (("new", "HEAD"), ("old", options.baseline)):
            clone = Path(name, label)
            subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
            subprocess.run(["git", "-C", clone, "checkout", "-q", commit], check=True)
            sides.append(Side(clone, options.cache or Path(name, f"{label}-cache")))
        for part in options.parts:
            for side in sides * (part not in ("first", "saved")):
                side.time("engines", "add", options.engine)
            PARTS[part](sides, options.engine)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
