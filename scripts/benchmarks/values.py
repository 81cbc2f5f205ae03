"""A warm `check --values` on a built-in model, beside the engine's own import on the same GPU."""

import argparse
import statistics
import sys
import time

from hwgate import runners
from hwgate.boots.asker import Asker
from hwgate.core.request import Request
from hwgate.core.settings import Settings
from hwgate.device import find_gpu
from hwgate.engines import open_engine
from hwgate.system.processes import GIB, ignore

LIMIT = 4 * GIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", default="0.35.0")
    parser.add_argument("--model", default="dense")
    parser.add_argument("--gpu", default="sm80")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--compiled", action="store_true", help="boot without --enforce-eager")
    options = parser.parse_args()
    flags = () if options.compiled else ("--enforce-eager",)
    request = Request(options.model, options.gpu, flags, values=True)
    # The kernel holds all of a check's processes together to this limit.
    settings = Settings(use_cache=False, builds=False, memory=LIMIT)
    argv = ["python", "-c", "from vllm import LLM"]
    importing = runners.Job(argv, 600, boots=True, listener=ignore, gpu=find_gpu(options.gpu))
    imports, checks = [], []
    with open_engine(options.engine, settings) as engine:
        for _ in range(1 + options.runs):
            began = time.perf_counter()
            with runners.new_space() as space:
                if (ended := runners.run(engine, importing, settings, space).ended).status:
                    sys.exit(f"the import failed: {ended.last_words()}")
            imports.append(time.perf_counter() - began)
            began = time.perf_counter()
            (result,) = Asker(options.engine, settings, engine).ask([request])
            checks.append(time.perf_counter() - began)
            if result.verdict != "starts":
                sys.exit(f"the check was {result.verdict}: {result.reason}")
    floor, warm = statistics.median(imports[1:]), statistics.median(checks[1:])
    print(f"import           {floor:6.2f} s  (vLLM {engine.version}, from vllm import LLM)")
    print(
        f"check --values   {warm:6.2f} s  {warm / floor:.1f} times the import (goal 10), both boots included"
    )
    print(f"memory           within {LIMIT // GIB} GiB (the goal), which was the limit on all its processes")


if __name__ == "__main__":
    main()
