"""The kit's worker and scheduler, on stand-ins for vLLM's."""

import runpy
import sys
from types import SimpleNamespace

import pytest


@pytest.fixture
def worker(monkeypatch):
    class Worker:
        cache_config = SimpleNamespace(kv_cache_memory_bytes=64)
        error, profiled = None, False

        def determine_available_memory(self):
            self.profiled = not self.cache_config.kv_cache_memory_bytes
            if self.error:
                raise self.error
            return 1 << 40

    monkeypatch.setitem(sys.modules, "vllm.v1.worker.gpu_worker", SimpleNamespace(Worker=Worker))
    return runpy.run_module("hwgate.inside.boot.worker")["ProfilingWorker"]()


@pytest.mark.parametrize("error", [None, AssertionError("Error in memory profiling. Initial free memory")])
def test_the_given_size_stands(worker, error):
    worker.error = error
    assert (worker.determine_available_memory(), worker.profiled) == (64, True)
    assert worker.cache_config.kv_cache_memory_bytes == 64


def test_a_failure_while_profiling_is_the_boots(worker):
    worker.error = AssertionError("bad shape")
    with pytest.raises(AssertionError, match="bad shape"):
        worker.determine_available_memory()


@pytest.mark.parametrize(("awaited", "taken"), [(0, []), (1, [7])])
def test_a_token_is_taken_only_if_one_is_awaited(monkeypatch, awaited, taken):
    class AsyncScheduler:
        def _update_request_with_output(self, request, tokens, is_stale):
            return tokens, False

    module = SimpleNamespace(AsyncScheduler=AsyncScheduler)
    monkeypatch.setitem(sys.modules, "vllm.v1.core.sched.async_scheduler", module)
    scheduler = runpy.run_module("hwgate.inside.boot.scheduler")["ChunkAwareScheduler"]()
    request = SimpleNamespace(num_output_placeholders=awaited)
    assert scheduler._update_request_with_output(request, [7], is_stale=False) == (taken, False)
