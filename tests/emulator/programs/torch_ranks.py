"""Run by torchrun. The arguments name what the ranks do."""

import json
import os
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
torch.cuda.set_device(rank)
dist.init_process_group("nccl")
host = dist.new_group(backend="gloo")


def own(*values, dtype=torch.int64):
    return torch.tensor([value + 10 * rank for value in values], dtype=dtype).cuda()


def values():
    seen = {}
    dist.all_reduce(total := own(1, 2))
    dist.all_reduce(mean := own(0.5, dtype=torch.bfloat16), dist.ReduceOp.AVG)
    dist.broadcast(first := own(3), 1)
    dist.all_gather_into_tensor(everyone := own(*[0] * size), own(4))
    dist.reduce_scatter_tensor(part := own(0), own(*range(size)))
    dist.all_to_all_single(swapped := own(*[0] * size), own(*range(size)))
    ring = [
        dist.P2POp(dist.isend, own(5), (rank + 1) % size),
        dist.P2POp(dist.irecv, got := own(0), (rank - 1) % size),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    graph, replayed = torch.cuda.CUDAGraph(), own(1)
    with torch.cuda.graph(graph):
        dist.all_reduce(replayed)
        replayed += rank
    graph.replay()
    graph.replay()
    names = ("total", "mean", "first", "everyone", "part", "swapped", "got", "replayed")
    for name, tensor in zip(names, (total, mean, first, everyone, part, swapped, got, replayed), strict=True):
        seen[name] = tensor.tolist()
    dist.all_gather_object(everything := [None] * size, seen)
    if rank == 0:
        print(json.dumps(everything))


def slow():
    """One rank is late in each way that a real one is, for longer than it takes to find a hang."""
    ways = [
        lambda: time.sleep(3),
        lambda: threading.Event().wait(3),
        lambda: subprocess.run(["sleep", "3"], check=True),
    ]
    for number, way in enumerate(ways):
        if rank:
            way()
        dist.all_reduce(total := own(1).cpu() if number % 2 else own(1), group=host if number % 2 else None)
        # The early rank's operators wait in its stream, behind the collective.
        assert (total * 2).cumsum(0).item() == 24


def skips():
    dist.all_reduce(own(1))
    if rank:
        dist.all_reduce(own(1, 2, 3))
        torch.cuda.synchronize()
    dist.barrier(host)


for name in sys.argv[1:]:
    globals()[name]()
dist.destroy_process_group()
