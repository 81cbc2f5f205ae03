"""The boot's own process: `python -m hwgate.inside.boot.driver FOLDER`, where the folder holds its spec."""

import functools
import gc
import json
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from hwgate.core.boot_spec import BootSpec
from hwgate.core.request import CPUS
from hwgate.core.result import OLD_TORCH
from hwgate.core.settings import FULL_BUILDS
from hwgate.emulator.activate import VALUES
from hwgate.errors import MissingFeature
from hwgate.inside import values
from hwgate.inside.adapters import accounting, arguments, dummy_weights, inputs, video_decoder
from hwgate.inside.adapters.replicas import Replicas
from hwgate.inside.boot import compiling, device_code, events, ranks, rocm, savings, tuning, whole
from hwgate.inside.boot.configuring import configure
from hwgate.inside.boot.edges import EdgeTraffic, RankTraffic
from hwgate.inside.boot.traffic import Stuck, Traffic
from hwgate.inside.boot.watch import Watcher
from hwgate.inside.following import replay
from hwgate.inside.following.recorder import Recorder
from hwgate.system import progress

_recorders: list[Recorder] = []


def write_llama_weights(folder: Path, seed: int) -> None:
    """vLLM's dummy weights are so small that attention hardly moves a token; these are full-sized."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(seed)
    config = AutoConfig.from_pretrained(folder, initializer_range=0.08)
    AutoModelForCausalLM.from_config(config).to(torch.bfloat16).save_pretrained(folder)


def leave(kind: str, **fields: Any) -> NoReturn:
    """An orderly shutdown takes seconds and shows nothing. The caller ends any process that is left."""
    for recorder in _recorders:
        events.emit("calls", **recorder.stop())
    events.emit(kind, **fields)
    sys.stdout.flush()
    os._exit(0)


def _report_memory(spec: BootSpec, leader: int, **figures: int | None) -> None:
    events.emit("memory", **figures)
    if spec.stop_at in figures:
        _stop_with_all_ranks(spec, leader, spec.stop_at)


def _built(spec: BootSpec, leader: int) -> None:
    if spec.depth == "select":
        _stop_with_all_ranks(spec, leader, "selected")


def _stop_with_all_ranks(spec: BootSpec, leader: int, field: str) -> None:
    """Ends the boot once each rank has written an event with this field."""
    if spec.ranks == 1:
        leave("selected_only")
    seen = events.read(Path(os.environ[events.VARIABLE]))
    if len({event.get("rank") for event in seen if field in event}) == spec.ranks:
        events.emit("selected_only")
        os.killpg(leader, signal.SIGKILL)


def serve(spec: BootSpec, work: Path) -> NoReturn:
    progress.report("importing the engine")
    if spec.amd:
        rocm.pin(spec.amd)
    if video_decoder.import_despite_it("vllm.v1.engine.llm_engine"):
        events.emit("left_out", what=video_decoder.UNCHECKED)

    model = Path(spec.model)
    if spec.seed is not None:
        shutil.copytree(model, model := work / "model", copy_function=shutil.copyfile)
        model.chmod(0o755)
        write_llama_weights(model, spec.seed)
    events.emit("imported")
    spec = device_code.within_reach(spec)
    if spec.tier == "emulated" and not values.can_compute(sys.modules["torch"]):
        if spec.values:
            leave("not_compared", reason="--values needs an engine with torch 2.9 or later")
        events.emit("left_out", what=OLD_TORCH)
    if spec.values:
        from hwgate.inside.boot.comparison import stages

        stages.compare(spec, work, start_engine)
        leave("finished")
    engine = start_engine(spec, model, work)
    further = EdgeTraffic if spec.sizing == "whole" else RankTraffic if spec.ranks > 1 else None
    leave("tokens", tokens=(further(engine, work) if further else Traffic(engine)).serve())


def start_engine(spec: BootSpec, model: Path, work: Path) -> Any:
    from vllm.usage.usage_lib import UsageContext
    from vllm.v1.engine.llm_engine import LLMEngine

    if spec.sizing == "whole":
        events.emit("memory")
        model = whole.furnish(model, work)
        whole.forget_compilations(work)
    if spec.tier != "host":
        savings.apply(spec)
    if spec.gpu and spec.depth == "boot":
        compiling.announce()
        dummy_weights.load_like_a_checkpoint()
        if not os.environ.get(FULL_BUILDS):
            tuning.install()
            tuning.forget_choices(work)
    config = configure(spec, model, work)
    if spec.gpu and spec.depth == "boot" and not spec.amd:
        events.emit("alternatives", listed=arguments.prebuilt_backends(config))
    step = config.scheduler_config.max_num_batched_tokens
    events.emit("configured", quantized=bool(config.model_config.quantization), step_tokens=step)
    if spec.sizing == "whole":
        accounting.follow(config, functools.partial(_report_memory, spec, os.getpid()))
        inputs.teach_workers()
        if spec.gpu:
            whole.avoid_cudnn(config)
    if spec.ranks > 1:
        ranks.prepare(config, work)
    watcher = Watcher(functools.partial(_built, spec, os.getpid()))
    dummy_weights.before_each_model(watcher.resume)
    watcher.start()
    try:
        if spec.device in CPUS:
            from hwgate.inside.mocks import model_building

            model_building.build(config, work)
        if config.parallel_config.data_parallel_size > 1:
            engine = Replicas(config)
        else:
            engine = LLMEngine.from_vllm_config(
                config, UsageContext.OPENAI_API_SERVER, disable_log_stats=True
            )
    finally:
        watcher.stop()
    events.emit("booted")
    return engine


def run(spec: BootSpec, work: Path) -> NoReturn:
    os.environ[VALUES] = "all" if spec.values else "steering"
    if spec.replay:
        leave("calls", answers=[replay.answer(*call) for call in spec.replay])
    if spec.follow:
        _recorders.append(Recorder())
        _recorders[0].start()
    try:
        serve(spec, work)
    except MissingFeature as error:
        leave("missing", feature=error.feature)
    except Stuck:
        leave("stuck")
    except Exception as error:
        traceback.print_exc()
        events.emit_error(error)
        leave("failed")


if __name__ == "__main__":
    # The imports make millions of objects that never die.
    gc.set_threshold(200_000)
    run(BootSpec.from_json(json.loads(Path(sys.argv[1], "spec.json").read_text("utf-8"))), Path(sys.argv[1]))
