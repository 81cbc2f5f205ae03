"""What a boot's process sees of the engine's choices."""

import contextlib
import enum
import sys

import pytest

from hwgate.inside.adapters import layers
from hwgate.inside.boot.watch import Watcher

LINEAR = """\
class Base:
    @classmethod
    def can_implement(cls):
        return True, None

class OddKernel(Base):
    @classmethod
    def can_implement(cls):
        super().can_implement()
        return False, "needs  even\\nsizes."

class PlainKernel(Base):
    pass

def choose():
    failure_reasons = ["NewKernel requires capability 90"]
    OddKernel.can_implement(), OddKernel.can_implement(), PlainKernel.can_implement()
"""


def load(source, path):
    module = {"__name__": path.removesuffix(".py").replace("/", ".")}
    exec(compile(source, f"/site/{path}", "exec"), module)
    return module


@contextlib.contextmanager
def watching(built=lambda: None):
    before = sys.gettrace()
    (watcher := Watcher(built)).start()
    try:
        yield watcher
    finally:
        sys.settrace(before)


def thing(name, base="Thing", module="vllm.layers", **fields):
    made = type(name, (type(base, (), {}),), {"__module__": module})()
    vars(made).update({"_modules": {}, **fields})
    return made


def test_each_kernel_is_noted_once_with_its_own_reason(emitted):
    module = load(LINEAR, "vllm/model_executor/kernels/linear/__init__.py")
    with watching():
        module["choose"]()
    assert [(event["role"], event["name"], event["reason"]) for event in emitted("candidate")] == [
        ("linear", "OddKernel", "needs even sizes"),
        ("linear", "PlainKernel", None),
        ("linear", "NewKernel", "requires capability 90"),
    ]


def test_model_is_built_only_when_the_outermost_one_is(emitted):
    source = "def initialize_model(make):\n    return make()"
    initialize = load(source, "vllm/model_executor/model_loader/utils.py")["initialize_model"]
    model, built = thing("Model", modules=list), []
    with watching(lambda: built.append(True)):
        with pytest.raises(ZeroDivisionError):
            initialize(lambda: initialize(lambda: model) and 1 / 0)
        failed = len(built)
        initialize(lambda: initialize(lambda: model))
    assert (failed, len(built), len(emitted("built"))) == (0, 1, 1)


@pytest.mark.parametrize(
    ("declared", "method", "noted"),
    [("gptq", "UnquantizedLinearMethod", 1), ("gptq", "GPTQMethod", 0), (None, "UnquantizedLinearMethod", 0)],
)
def test_a_quantized_model_that_is_built_plain_is_noted(emitted, declared, method, noted):
    source = "def initialize_model(vllm_config, model):\n    return model"
    initialize = load(source, "vllm/model_executor/model_loader/utils.py")["initialize_model"]
    modules = [thing("Norm"), thing("Layer", quant_method=thing(method))]
    with watching():
        initialize(thing("Config", quant_config=declared), thing("Model", modules=lambda: modules))
    assert len(emitted("unquantized")) == noted


def test_watching_rests_between_a_model_and_its_draft(emitted):
    source = "def initialize_model(model):\n    return model"
    initialize = load(source, "vllm/model_executor/model_loader/utils.py")["initialize_model"]
    before = sys.gettrace()
    with watching() as watcher:
        initialize(thing("Model", modules=list))
        between = sys.gettrace()
        watcher.resume()
        initialize(thing("Draft", modules=list))
        watcher.stop()
        watcher.resume()
        after = sys.gettrace()
    assert (between, after, len(emitted("built"))) == (before, None, 2)


def test_watching_ends_before_the_model_is_compiled():
    worker = load("def load_model():\n    pass", "vllm/v1/worker/gpu_worker.py")
    with watching():
        worker["load_model"]()
        left = sys.gettrace()
    assert left is None


def test_layers_name_their_kernels():
    class Attention:
        def get_attn_backend(self):
            return thing("Backend", get_name=lambda: "FLASH_ATTN")

    def layer(name, base, scheme=None, **fields):
        return thing("Layer", quant_method=thing(name, base, **fields), scheme=scheme)

    def kernel(name):
        return thing(name, module="vllm.model_executor.kernels.linear.any")

    modules = [
        *(thing("Norm"), Attention(), Attention(), layer("UnquantizedLinearMethod", "LinearMethodBase")),
        layer("Fp8Method", "LinearMethodBase", kernel=kernel("MarlinKernel")),
        layer("Compressed", "LinearMethodBase", thing("Scheme", kernel=kernel("CutlassKernel"))),
        layer("AwqMethod", "LinearMethodBase"),
        layer("Fp8Moe", "FusedMoEMethodBase", experts_cls=type("TritonExperts", (), {})),
        layer("Fp4Moe", "FusedMoEMethodBase", fp4_backend=enum.Enum("Backend", "MARLIN").MARLIN),
    ]
    assert layers.selections(thing("Model", modules=lambda: modules)) == {
        "attention": ["FLASH_ATTN"],
        "linear": ["MarlinKernel", "CutlassKernel", "AwqMethod"],
        "moe": ["TritonExperts", "MARLIN"],
    }


@pytest.mark.parametrize(
    ("built", "differs"),
    [
        ({"layers.0.conv.in_proj": True}, True),
        ({"layers.0.short_conv.in_proj": True}, True),
        ({"layers.0.short_conv.in_proj": False}, False),
        ({"layers.1.short_conv.in_proj": True}, False),
        ({"layers.0.conv.in_proj": False, "layers.0.other.in_proj": True}, False),
    ],
)
def test_a_layer_that_only_the_engine_quantizes_is_known_under_another_name(built, differs):
    name = "model.layers.0.conv.in_proj"
    assert layers.quantized_otherwise({name: False}, built) == [name] * differs
