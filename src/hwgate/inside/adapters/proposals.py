"""Replaces the tokens that a model runner's drafter proposes."""

import itertools
from typing import Any


def fix(runner: Any, accepted: int, rejected: int) -> None:
    """From one step to the next, the proposals begin with each possible number of `accepted` tokens.

    A drafter that answers in lists may find nothing, so it then goes one step without a proposal.
    """
    speculator = getattr(runner, "speculator", None)
    owner, name = (speculator, "propose") if speculator else (runner, "propose_draft_token_ids")
    propose, steps = getattr(owner, name), itertools.count(1)

    def proposal(length: int, right: int) -> list[int]:
        return [accepted] * right + [rejected] * (length - right) if right <= length else []

    def fixed(*arguments: Any, **options: Any) -> Any:
        tokens, step = propose(*arguments, **options), next(steps)
        if isinstance(tokens, list):
            return [proposal(len(row), turn % (len(row) + 2)) for turn, row in enumerate(tokens, step)]
        for turn, row in enumerate(tokens, step):
            row.copy_(row.new_tensor(proposal(len(row), turn % (len(row) + 1))))
        return tokens

    setattr(owner, name, fixed)
