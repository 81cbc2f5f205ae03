"""The C files depend on each other in one direction."""

import graphlib
import re

import pytest

from hwgate.emulator.build import LAYERS, SOURCES

CODE = {
    path.relative_to(SOURCES): re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)
    for layer in LAYERS
    for path in (SOURCES / layer).glob("*.[ch]")
}


def defined(path, *, static):
    starts = re.findall(
        r"^(\w.*?)\b(\w+)\([^;{()]*(?:\([^;{]*)?\) \{", without_attributes(path), re.MULTILINE
    )
    return {name for before, name in starts if ("static " in before) == static}


def without_attributes(path):
    return re.sub(r"(__attribute__\(\(\w+\)\)|PRINTF\(\d\)) ", "", CODE[path])


# The emulator's `dlopen` wraps the C library's, which is what its own code means by that name.
OWNERS = {name: path for path in CODE for name in defined(path, static=False) - {"dlopen"}}


def used_by(path):
    """The headers that a file includes, and the files whose functions it calls."""
    includes = re.findall(r'#include "(.+)"', CODE[path])
    used = {(SOURCES / path.parent / name).resolve().relative_to(SOURCES.resolve()) for name in includes}
    if path.suffix == ".c":
        calls = set(re.findall(r"\b(\w+)\(", CODE[path].replace("LOCKED", "lock()")))
        used |= {OWNERS[name] for name in calls - defined(path, static=True) if name in OWNERS}
    return used - {path}


def test_the_graph_holds_calls_and_includes():
    [launch] = [path for path in CODE if str(path) == "model/launch.c"]
    assert {"model/model.h", "model/process.c", "model/trace.c"} <= set(map(str, used_by(launch)))


def test_there_is_no_cycle():
    order = graphlib.TopologicalSorter({path: used_by(path) for path in CODE}).static_order()
    assert set(order) == set(CODE)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_uses_none_above_it(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    uses = [(path, used) for path in CODE if path.parent.name == layer for used in used_by(path)]
    assert [(path, used) for path, used in uses if used.parent.name in above] == []


def test_entry_points_are_all_in_the_top_layer():
    folders = {
        path.parent.name for name, path in OWNERS.items() if re.match(r"_*cu(da|blas|[A-Z])|nvml", name)
    }
    assert folders == {"cuda"}
