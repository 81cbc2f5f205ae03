"""An engine that is a rule: a function from a boot's spec to the outcome that its record should earn."""

import contextlib
import sys
from pathlib import Path

import made_up
import pytest

from hwgate import engines
from hwgate.boots import pool
from hwgate.boots.asker import Asker
from hwgate.core.engine import Engine
from hwgate.core.settings import Settings
from hwgate.errors import Inconclusive
from hwgate.inside.boot import events

CHOICES = {
    "--kv-cache-dtype": ["auto", "fp8"],
    "--quantization": ["fp8"],
    "--attention-backend": ["FLASHINFER", "TRITON_ATTN", "CUSTOM"],
    "--linear-backend": ["auto", "cutlass", "humming", "marlin", "marlin_too", "torch"],
}


def record_for(spec, verdict=None, stage=None, signature=None, reason=None, late=False, **shown):
    """A record that earns this verdict. `unexplained` is a failure that needs a control."""
    facts = {"device": spec.device, "tier": spec.tier, "trace": shown.get("trace")}
    facts |= {"ranks": spec.ranks} if spec.ranks > 1 else {}
    facts |= {"values": True} if spec.values else {}
    selected = shown.get("selected", {"attention": "FLASH_ATTN"})
    seen = [{"kind": "built", "selected": {role: [name] for role, name in selected.items()}}]
    seen += [{"kind": "candidate", **candidate} for candidate in shown.get("candidates", ())]
    seen += [{"kind": "left_out", "what": what} for what in shown.get("left_out", ())]
    seen += [{"kind": "request", "what": shown["request"]}] if "request" in shown else []
    seen += shown.get("events", ())
    where = {"place": f"vllm/layer.py:{'initialize_model' if stage == 'select' else 'forward'}"}
    match verdict:
        case None | "starts" | "selected":
            return (made_up.selected if spec.depth == "select" else made_up.started)(*seen, **facts)
        case "inconclusive":
            return made_up.record(*seen, ending=reason or "out of time", **facts)
        case "skipped":
            seen.append({"kind": "missing", "feature": (reason or "it").removeprefix("this engine lacks ")})
        case "rejected":
            seen.append(made_up.refusal(signature or "ValueError: no", **where))
        case "crashes":
            seen.append(made_up.error(signature or "RuntimeError: no", **where, operator="_C.mm"))
        case "as-told":
            pass
        case "unexplained":
            seen.append(made_up.error(signature or "IndexError: 7", **where))
    return made_up.record(*seen, reached="warmup" if late or stage == "warmup" else "config", **facts)


class World:
    def __init__(self, folder):
        (package := folder / "vllm").mkdir()
        self.engine = Engine(
            "0.35.0", "0.35.0", "0.35.0", Path(sys.executable), "3.11", package, folder, folder
        )
        self.rule = lambda cell: None
        self.cells, self.labels, self.opened, self.settings = [], [], [], None

    @property
    def devices(self):
        return [cell.device for cell in self.cells]

    def fail(self, devices, **fields):
        self.rule = lambda cell: fields if cell.device in devices else None

    def ask(self, *requests, controls=True, **settings):
        return Asker(self.engine.spec, Settings(**settings), self.engine).ask(requests, controls=controls)

    @contextlib.contextmanager
    def open(self, spec, settings):
        self.opened.append(spec)
        if spec == "0.0.1":
            raise Inconclusive("cannot install 0.0.1")
        yield self.engine

    def run_boots(self, engine, specs, settings, label, ended):
        assert len({(spec.tier, spec.depth) for spec in specs}) == 1
        self.settings = settings
        for spec in specs:
            self.labels.append(label(spec))
            outcome = self.rule(spec) or {}
            self.cells.append(spec)
            ended(spec, record_for(spec, **outcome), outcome.get("log", ""))


@pytest.fixture
def world(monkeypatch, tmp_path, own_cache):
    world = World(tmp_path)
    monkeypatch.setattr(engines, "open_engine", world.open)
    monkeypatch.setattr(engines, "default_spec", lambda: "latest")
    monkeypatch.setattr(pool, "run_boots", world.run_boots)
    monkeypatch.setattr(pool, "read_choices", lambda engine, settings: CHOICES)
    monkeypatch.chdir(tmp_path)
    return world


@pytest.fixture
def check(world, in_process):
    return lambda line: in_process(f"check {line}")


@pytest.fixture
def emitted(tmp_path, monkeypatch):
    """The events of one kind so far, without their kind."""
    monkeypatch.setenv(events.VARIABLE, str(path := tmp_path / "events"))
    return lambda kind: [event for event in events.read(path) if event.pop("kind") == kind]
