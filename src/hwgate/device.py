"""GPU profiles: the limits of one compute capability, and the products that have it."""

import functools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hwgate.errors import InputError, unknown
from hwgate.locations import FIXTURES
from hwgate.system.files import read_toml

FORMAT = 1
LIMITS = {
    "shared_memory_optin": (48 << 10, 1 << 20),
    "shared_memory_per_multiprocessor": (48 << 10, 1 << 20),
    "threads_per_multiprocessor": (1024, 1 << 14),
    "blocks_per_multiprocessor": (1, 1024),
}
LINKS = ("no peer access", "PCIe", "NVLink")
"""How the GPUs of one server reach each other's memory."""
SIZES = {"memory_mib": (64, 1 << 22), "multiprocessors": (1, 1 << 12), "l2_cache_kib": (1, 1 << 20)}


@dataclass(frozen=True)
class Device:
    """One product. Products of one capability share an `id`, so `spec` is what tells them apart."""

    capability: int
    name: str
    memory_bytes: int
    multiprocessors: int
    l2_cache_bytes: int
    shared_memory_optin: int
    shared_memory_per_multiprocessor: int
    threads_per_multiprocessor: int
    blocks_per_multiprocessor: int
    integrated: bool = False
    aliases: tuple[str, ...] = ()
    """The other products in the same profile, each with figures of its own."""
    short_names: tuple[str, ...] = ()
    spec: str = field(default="", compare=False)
    """Text for which `find_gpu` returns this device, in any process and folder."""
    reserved_bytes: int = 0
    """What the driver and error correction keep of `memory_bytes`."""
    link: str = LINKS[1]

    @property
    def usable_bytes(self) -> int:
        """The total that CUDA reports."""
        return self.memory_bytes - self.reserved_bytes

    @property
    def id(self) -> str:
        return f"sm{self.capability}"

    @property
    def label(self) -> str:
        return f"{self.name} ({self.id})"

    @property
    def major(self) -> int:
        return self.capability // 10

    @property
    def minor(self) -> int:
        return self.capability % 10


def all_gpus() -> list[Device]:
    """The first product of each shipped profile, by capability."""
    return [device for device in all_products() if device.spec == device.id]


@functools.cache
def all_products() -> tuple[Device, ...]:
    paths = (FIXTURES / "gpus").glob("*.toml")
    devices = [device for path in paths for device in read_profile(path, shipped=True)]
    return tuple(sorted(devices, key=lambda device: device.capability))


def find_gpu(text: str) -> Device:
    """The device for a capability, a product's name or a profile's path (its first product)."""
    text = text.strip()
    if text.casefold().endswith(".toml"):
        return read_profile(Path(text).expanduser())[0]
    known: dict[str, Device] = {}
    for device in all_products():
        for name in (device.id, str(device.capability), device.name, *device.short_names):
            known.setdefault(_key(name), device)
    if _key(text) not in known:
        choices = [name for each in all_products() for name in (each.id, *each.short_names)]
        raise unknown("GPU", text, choices, "Run `hwgate gpus` for the list.")
    return known[_key(text)]


def is_capability(text: str) -> bool:
    """Whether the text names an architecture, which has no memory size, and not a product."""
    return re.fullmatch(r"(sm)?\d+", _key(text)) is not None


def _key(name: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|[\s_.-]", "", name.casefold())


def read_profile(path: Path, *, shipped: bool = False) -> list[Device]:
    """Every product in a profile."""
    data = read_toml(path)
    if type(data.get("format")) is not int or data["format"] != FORMAT:
        raise _bad(path, f"`format` must be {FORMAT}, without quotes")
    _check_keys(path, data, {"format", "capability", "source", "products", *LIMITS})
    capability = _number(path, data, "capability", 50, 999)
    limits = {key: _number(path, data, key, *bounds) for key, bounds in LIMITS.items()}
    if limits["shared_memory_optin"] > limits["shared_memory_per_multiprocessor"]:
        raise _bad(path, "`shared_memory_optin` exceeds `shared_memory_per_multiprocessor`")
    products = data.get("products")
    if not (isinstance(products, list) and products and all(isinstance(each, dict) for each in products)):
        raise _bad(path, "it needs at least one [[products]] table")
    devices: list[Device] = []
    for product in products:
        _check_keys(
            path, product, {"name", "short_names", "integrated", "source", "usable_mib", "link", *SIZES}
        )
        name, short_names = product.get("name"), product.get("short_names", [])
        if not (_is_name(name) and isinstance(short_names, list) and all(map(_is_name, short_names))):
            raise _bad(path, f"`name` ({name!r:.80}) and `short_names` must be plain text of 1 to 63 bytes")
        if not isinstance(product.get("integrated", False), bool):
            raise _bad(path, "`integrated` must be true or false")
        if (link := product.get("link", Device.link)) not in LINKS:
            raise _bad(path, f"`link` must be one of {', '.join(map(json.dumps, LINKS))}")
        sizes = {key: _number(path, product, key, *bounds) for key, bounds in SIZES.items()}
        usable = _number(
            path, {"usable_mib": sizes["memory_mib"]} | product, "usable_mib", 64, sizes["memory_mib"]
        )
        shipped_spec = name if devices else f"sm{capability}"
        devices.append(
            Device(
                capability=capability,
                name=name.strip(),
                memory_bytes=sizes["memory_mib"] << 20,
                reserved_bytes=sizes["memory_mib"] - usable << 20,
                multiprocessors=sizes["multiprocessors"],
                l2_cache_bytes=sizes["l2_cache_kib"] << 10,
                integrated=product.get("integrated", False),
                link=link,
                aliases=tuple(str(other.get("name")) for other in products if other is not product),
                short_names=tuple(short_names),
                spec=shipped_spec if shipped else str(path.absolute()),
                **limits,
            )
        )
    return devices


def _is_name(value: Any) -> bool:
    # NVML's older name buffer holds 64 bytes.
    return isinstance(value, str) and value.isprintable() and 0 < len(value.strip().encode()) < 64


def _number(path: Path, table: dict[str, Any], key: str, low: int, high: int) -> int:
    value = table.get(key)
    if type(value) is not int or not low <= value <= high:
        raise _bad(path, f"`{key}` must be a whole number from {low} to {high}")
    return value


def _check_keys(path: Path, table: dict[str, Any], allowed: set[str]) -> None:
    if extra := sorted(table.keys() - allowed):
        raise _bad(path, f"{extra[0][:60]!r} is not a key of that table")


def _bad(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is not a GPU profile: {cause}. Compare it with {FIXTURES / 'gpus/sm86.toml'}.")
