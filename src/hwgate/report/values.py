"""What a values boot measured, as labelled lines for any report."""

from hwgate.core.result import Values
from hwgate.core.words import plural


def values_summary(values: Values) -> str:
    if values["tolerance"] is None:
        return "unknown"
    return f"error {_number(values['error'])}, tolerance {_number(values['tolerance'])}"


def values_facts(values: Values | None, *, in_full: bool = False) -> list[tuple[str, str]]:
    if not values:
        return []
    facts = [("values", f"{values_summary(values)}, against {values['reference']}")]
    facts += [
        (
            "values",
            f"{each['request']}, {plural(each['positions'], 'position')}: "
            f"median {_number(each['error'])} of {_number(each['tolerance'])}, "
            f"largest {_number(each['worst_error'])} of {_number(each['worst_tolerance'])}",
        )
        for each in values["requests"]
        if in_full
    ]
    ran = (
        f"{plural(len(values['executed']), 'Triton kernel')} of the engine's own, "
        f"and {plural(len(values['computed']), 'torch operator')} by their CPU kernels"
    )
    facts += [
        ("first layer", values["first_layer"] or ""),
        ("ran", ran),
        ("ran", ", ".join(values["executed"]) * in_full),
        ("stood in for", ", ".join(values["stood_in"])),
        ("not computed", ", ".join(values["uncomputed"])),
    ]
    return [fact for fact in facts if fact[1]]


def _number(value: float | None) -> str:
    return "NaN" if value is None else f"{value:.3g}"
