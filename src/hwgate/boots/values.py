"""Follows each boot that started with a values boot, where the request asks for one."""

from collections.abc import Sequence
from dataclasses import replace

from hwgate.boots.memo import BootMemo
from hwgate.boots.specs import Specs
from hwgate.core.boot_spec import BootSpec
from hwgate.core.request import Request
from hwgate.core.result import Result, Verdict
from hwgate.errors import InputError
from hwgate.verdict import policy, values


def with_values(
    requests: Sequence[Request], results: Sequence[Result], specs: Specs, memo: BootMemo
) -> list[Result]:
    wanted = {
        place: (specs.reduced(request) if result.ranks > 1 else specs.one_rank(request)).for_values()
        for place, (request, result) in enumerate(zip(requests, results, strict=True))
        if request.values and result.verdict is Verdict.STARTS
    }

    def boot(chosen: dict[int, BootSpec]) -> None:
        memo.name(list(chosen.values()), [requests[place].model for place in chosen])
        memo.boot(list(chosen.values()))

    boot(wanted)
    alone = {
        place: one
        for place, spec in wanted.items()
        if spec.ranks > 1 and policy.judge(memo.findings(spec)).rule == "values-not-run"
        if (one := _one_rank(specs, requests[place]))
    }
    boot(alone)
    joined = list(results)
    for place, spec in (wanted | alone).items():
        judged = policy.judge(memo.findings(spec))
        if place in alone:
            why = policy.judge(memo.findings(wanted[place])).reason
            judged = replace(judged, changes=[f"one rank stands in for all, on which {why}", *judged.changes])
        result = values.joined(results[place], judged).without(memo.secrets(spec))
        cached = result.cached and result.checked and memo.recalled(spec)
        joined[place] = replace(result, log=memo.log_of(spec), cached=cached)
    return joined


def _one_rank(specs: Specs, request: Request) -> BootSpec | None:
    try:
        return specs.one_rank(request).for_values()
    except InputError:  # The kit cannot divide its shapes.
        return None
