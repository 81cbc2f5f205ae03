"""Runs each case of the modules beside this one, and prints what it raised. Arguments name the cases to run.

A fault ends a context for good, so the cases that cause one each have a forked process.
"""

import json
import os
import sys
import traceback

import arithmetic
import faults
import knowledge
import operations
import torch

from hwgate.emulator.activate import VALUES


def run(case):
    os.environ[VALUES] = "all"
    torch.manual_seed(0)
    try:
        case()
        torch.cuda.synchronize()
        outcome = "ok"
    except Exception as error:
        traceback.print_exc()
        outcome = f"{type(error).__name__}: {error}"
    print(json.dumps({"case": case.__name__, "outcome": outcome}), flush=True)


def cases(module):
    found = [case for name, case in vars(module).items() if name.startswith("case_")]
    return [case for case in found if not sys.argv[1:] or case.__name__ in sys.argv]


for case in cases(faults):
    if not os.fork():
        run(case)
        os._exit(0)
    os.wait()
for case in cases(arithmetic) + cases(operations) + cases(knowledge):
    run(case)
