"""What values and addresses add to a warm `check`, beside a commit of the kit that followed neither."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hwgate.locations import DATA

BASELINE = "40d182d"
GOAL = 30
CHECKS = {
    "dense, eager": ("dense", "--gpu", "sm80", "--", "--enforce-eager"),
    "dense, compiled and with graphs": ("dense", "--gpu", "sm80"),
    "MoE and Triton attention, eager": (
        *("moe", "--gpu", "sm80", "--", "--enforce-eager", "--attention-backend", "TRITON_ATTN"),
    ),
    "dense on a product, eager": ("dense", "--gpu", "A100", "--", "--enforce-eager"),
}


def timed(kit: Path, engine: str, words: tuple[str, ...]) -> float:
    argv = [
        sys.executable,
        "-m",
        "hwgate",
        "check",
        "--json",
        "--no-cache",
        "--no-builds",
        "--engine",
        engine,
    ]
    began = time.perf_counter()
    done = subprocess.run(
        [*argv, *words], env=os.environ | {"PYTHONPATH": str(kit / "src")}, capture_output=True, text=True
    )
    seconds = time.perf_counter() - began
    if done.returncode or json.loads(done.stdout)["results"][0]["stood_in"]:
        sys.exit(
            f"`check {' '.join(words)}` did not start in {kit}:\n{done.stdout[-1000:]}{done.stderr[-1000:]}"
        )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="0.35.0")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "-C", DATA, "archive", BASELINE], capture_output=True, check=True)
        subprocess.run(["tar", "-xC", folder], input=archive.stdout, check=True)
        for name, words in CHECKS.items():
            pairs = [
                [timed(kit, options.engine, words) for kit in (Path(folder), DATA)]
                for _ in range(1 + options.runs)
            ]
            before, now = map(statistics.median, zip(*pairs[1:], strict=True))
            print(
                f"{name}: {now:.1f} s against {before:.1f} s, {now / before - 1:+.0%} (goal {GOAL}%)",
                flush=True,
            )


if __name__ == "__main__":
    main()
