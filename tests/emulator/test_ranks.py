"""Several GPUs and NCCL: a C program under the sanitizers, and torchrun."""

import functools
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from hwgate.device import find_gpu
from hwgate.emulator import activate, build, trace

pytestmark = pytest.mark.engine

STALLED = 87


@pytest.fixture(scope="module")
def sanitized(emulator, tmp_path_factory):
    @functools.cache
    def program(kinds):
        folder, flags = tmp_path_factory.mktemp("ranks"), [f"-fsanitize={kinds}", "-fno-sanitize-recover=all"]
        library = build.build_library(emulator.site_packages, folder, flags=flags)
        headers = [
            emulator.include,
            emulator.site_packages / "nvidia/nccl/include",
            build.SOURCES / "fallback",
        ]
        source, link = emulator.programs / "ranks.c", [f"-L{library}", "-lcuda", "-pthread"]
        includes = [f"-I{each}" for each in headers]
        subprocess.run(["cc", *flags, *includes, source, *link, "-o", folder / "ranks"], check=True)
        return library, folder / "ranks"

    def run(scene, kinds="address,undefined", gpu="A100"):
        (library, path), traced = program(kinds), tmp_path_factory.mktemp("run") / "trace"
        variables = activate.environment(
            library, find_gpu(gpu), traced, site_packages=emulator.site_packages, count=3
        )
        # CUDA's handles live as long as the process.
        variables |= {"LD_PRELOAD": "", "ASAN_OPTIONS": "detect_leaks=0"}
        argv = ["setarch", "-R", path, scene]
        done = subprocess.run(argv, env=variables, capture_output=True, text=True, timeout=120)
        assert "Sanitizer" not in done.stderr, done.stderr
        return SimpleNamespace(status=done.returncode, err=done.stderr, trace=trace.read(traced), path=traced)

    return run


@pytest.mark.parametrize(
    ("scene", "kinds"),
    [
        *((scene, "address,undefined") for scene in ("values", "threads", "shares", "fills", "slow")),
        *((scene, "thread") for scene in ("values", "threads", "shares")),
    ],
)
def test_ranks_that_agree_get_each_others_bytes(sanitized, scene, kinds):
    done = sanitized(scene, kinds)
    assert done.status == 0, done.err
    assert (done.trace.stall, done.trace.refusals, done.trace.unmodelled) == (None, (), ())


def test_a_card_without_peer_access_cannot_open_anothers_memory(sanitized):
    done = sanitized("shares", gpu="RTX 4090")
    assert {refusal.reason for refusal in done.trace.refusals} == {"peer_access"}


@pytest.mark.parametrize(
    ("scene", "call"),
    [
        ("count", "ncclAllReduce of 2 int32, sum"),
        ("type", "ncclAllReduce of 1 float32, sum"),
        ("reduction", "ncclAllReduce of 1 int32, min"),
        ("root", "ncclBroadcast of 1 int32, root 1"),
        ("order", "ncclAllGather of 1 int32"),
        ("letter", "ncclRecv of 1 int32, from 0"),
    ],
)
def test_ranks_that_disagree_are_stopped(sanitized, scene, call):
    done = sanitized(scene)
    assert (done.status, done.trace.stall.reason) == (STALLED, "mismatch")
    assert f"rank 1 calls {call}" in done.trace.stall.detail


@pytest.mark.parametrize(("scene", "call"), [("crossed", "ncclAllReduce"), ("all receive", "ncclRecv")])
def test_ranks_that_wait_for_each_other_hang(sanitized, scene, call):
    done = sanitized(scene)
    assert (done.status, done.trace.stall.reason) == (STALLED, "hang")
    seen = [(rank.gpu, rank.ended, rank.collective.split()[0]) for rank in done.trace.stall.ranks]
    assert seen == [(gpu, False, call) for gpu in range(3)]


def test_a_wait_for_a_value_that_never_comes_is_in_doubt(sanitized):
    assert "only a kernel may write" in sanitized("unwritten").trace.doubt


def test_pythons_own_copy_of_the_runtime_is_emulated_too(emulator):
    program = (
        "from cuda.bindings import runtime as r; r.cudaSetDevice(1); print([*map(int, r.cudaGetDevice())])"
    )
    seen, traced = emulator.results("A100", emulator.python, "-c", program, count=2)
    assert (seen, traced.unmodelled) == ([0, 1], ())


def test_a_killed_rank_ends_the_others_and_its_shared_memory_is_in_the_jobs_folder(sanitized):
    done = sanitized("killed")
    assert done.status == STALLED
    assert [rank.ended for rank in done.trace.stall.ranks] == [False, True, False]
    assert (activate.machine_folder(done.path) / "shm-hwgate-test-ranks").exists()
    assert not Path("/dev/shm/hwgate-test-ranks").exists()


def test_every_function_of_the_real_nccl_is_there(emulator):
    """vLLM does without NCCL, and says nothing, if one that it looks up is missing."""

    def exported(library):
        words = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True).split()
        return {word for word in words if word.startswith("nccl")}

    real = exported(emulator.site_packages / build.NCCL[1])
    assert "ncclCommSuspend" in real
    assert real <= exported(emulator.library / build.LIBRARY)


@pytest.fixture
def torchrun(hwgate, emulator):
    def run(scene):
        launch = ["torchrun", "--nproc-per-node", "2", "--master-addr", "127.0.0.1", "--standalone"]
        options = ["--engine", "0.30.0", "--gpu", "H100", "--gpu-count", "2"]
        return hwgate("exec", *options, "--", *launch, emulator.programs / "torch_ranks.py", *scene.split())

    return run


@pytest.mark.docker
def test_torchrun_carries_values_and_waits_for_a_slow_rank(torchrun):
    done = torchrun("slow values")
    assert done.returncode == 0, done.stderr
    both = {"total": [12, 14], "mean": [5.5], "first": [13], "everyone": [4, 14]}
    assert json.loads(done.stdout.splitlines()[-1]) == [
        both | {"part": [10], "swapped": [0, 10], "got": [15], "replayed": [25]},
        both | {"part": [12], "swapped": [1, 11], "got": [5], "replayed": [26]},
    ]


@pytest.mark.docker
def test_a_hang_between_nccl_and_gloo_names_each_ranks_frame(torchrun):
    done = torchrun("skips")
    assert done.returncode == 1
    verdict, first, second = done.stderr.splitlines()[-3:]
    assert verdict == "crashes: hang: every rank waits for another"
    assert "waits in torch.distributed.barrier at programs/torch_ranks.py:" in first
    assert "ncclAllReduce of 3 int64, sum, as rank 1 of 2 at programs/torch_ranks.py:" in second
    assert " in skips" in second
