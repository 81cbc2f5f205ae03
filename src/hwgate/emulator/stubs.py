"""The generated part of the library: every entry point that the C sources do not model."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set

# Each family's code for "not supported".
FAILURES = {
    "cublas": "15",
    "nvml": "3",
    "nccl": "5",
    "cuda": "noted(801)",
    "__cuda": "noted(801)",
    "cu": "801",
}
PER_THREAD = re.compile(r"_pt(sz|ds)$")


def driver_names(cuda_h: str) -> set[str]:
    names = set(re.findall(r"CUDAAPI\s+(cu[A-Z]\w+)\s*\(", cuda_h))
    for macro, body in re.findall(r"#\s*define\s+(cu[A-Z]\w+)\s+(.*)", cuda_h):
        target = re.findall(r"\bcu[A-Z]\w+", body)
        names.update([macro, *target])
        for suffix in re.findall(r"__CUDA_API_(PTSZ|PTDS)", body):
            names.update(f"{name}_{suffix.lower()}" for name in target)
    return names


def versions(typedefs_h: str, names: Set[str]) -> Iterator[tuple[str, int, str]]:
    """(name, CUDA version, symbol) as cuGetProcAddress resolves them, newest first for each name."""
    since = defaultdict(set)
    for name, version in re.findall(r"\*\s*PFN_(cu\w+?)_v(\d{4,})\)", typedefs_h):
        since[name].add(int(version))
    for name in sorted(since):
        symbols = [each for each in (*(f"{name}_v{n}" for n in range(9, 1, -1)), name) if each in names]
        for version, symbol in zip(sorted(since[name], reverse=True), symbols, strict=False):
            yield name, version, symbol


def aliases(names: Set[str], modelled: Set[str]) -> dict[str, str]:
    """Variants for the per-thread default stream, which is the plain default stream here."""
    bases = {name: PER_THREAD.sub("", name) for name in sorted(names - modelled)}
    return {name: base for name, base in bases.items() if base in modelled}


def source(names: Set[str], modelled: Set[str], harmless: Set[str], typedefs_h: str) -> str:
    lines = ["int unmodelled(const char *, ...);", "int noted(int);"]
    defined = modelled | aliases(names, modelled).keys()
    for name in sorted(names | harmless):
        if name in defined:
            lines.append(f"int {name}(void);")
        elif name in harmless:
            lines.append(f"int {name}(void) {{ return 0; }}")
        else:
            failure = next(code for prefix, code in FAILURES.items() if name.startswith(prefix))
            lines.append(f'int {name}(void) {{ unmodelled("{name}"); return {failure}; }}')
    lines.append("const struct { const char *name; int since; int (*function)(void); } entry_points[] = {")
    lines += [f'{{"{name}", {since}, {symbol}}},' for name, since, symbol in versions(typedefs_h, names)]
    return "\n".join([*lines, "{0, 0, 0}};", ""])
