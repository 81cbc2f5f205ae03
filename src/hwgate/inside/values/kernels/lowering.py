"""From a kernel's TTIR to its packed program."""

import re

# Importing a module registers its operations.
from hwgate.inside.values.kernels import assembly, control, functions, memory, packing, products, ttir  # noqa: F401
from hwgate.inside.values.kernels.arithmetic import resized
from hwgate.inside.values.kernels.kernel import Kernel
from hwgate.inside.values.kernels.values import Value, width_of


def lower(name: str, text: str) -> bytes:
    """Never fails: a kernel that cannot be run gives a program that says why."""
    try:
        kernel = Kernel(ttir.parse(text))
        entry = kernel.module.functions[kernel.module.entry]
        _bind_arguments(kernel, entry.parameters)
        control.lower_function(kernel, entry.blocks)
        return packing.pack(name, kernel.program, len(entry.parameters))
    except ttir.Unsupported as error:
        return packing.pack_failure(name, f"cannot run {error}")
    except Exception as error:
        # Another release of Triton may print anything, and that must not look like the engine's failure.
        return packing.pack_failure(name, f"cannot read its TTIR ({type(error).__name__}: {error})")


def _bind_arguments(kernel: Kernel, parameters: list[ttir.Parameter]) -> None:
    program, values = kernel.program, []
    blocks = {}
    for index, parameter in enumerate(parameters):
        if block := re.match(r"!tt\.tensordesc<(?:tensor<)?((?:\d+x)+)[su]?(\w+)", parameter.type):
            element, blocks[index] = f"*{block[2]}", block[1].count("x")
        else:
            element = ttir.parse_type(parameter.type)[0]
        program.origins.append(parameter.label)
        value = Value(program, program.pure("argument", 1, width_of(element), data=(index,)), element)
        values.append(resized(value.viewed("i32"), "i1") if element == "i1" else value)
    kernel.bind([parameter.name for parameter in parameters], values)
    # A descriptor from the host is followed by its sizes and its strides.
    for index, rank in blocks.items():
        numbers = values[index + 1 : index + 1 + 2 * rank]
        kernel.names[parameters[index].name] = memory.Descriptor(
            values[index], numbers[:rank], numbers[rank:]
        )
