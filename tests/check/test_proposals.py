"""The drafts that a values boot puts in place of the drafter's."""

from types import SimpleNamespace

from hwgate.inside.adapters import proposals


def test_every_number_of_accepted_tokens_comes_up_and_then_a_step_has_no_proposal():
    runner = SimpleNamespace(propose_draft_token_ids=lambda: [[0, 0, 0], []])
    proposals.fix(runner, accepted=1, rejected=2)
    steps = [runner.propose_draft_token_ids() for _ in range(5)]
    assert [first for first, _ in steps] == [[1, 2, 2], [1, 1, 2], [1, 1, 1], [], [2, 2, 2]]
    assert not any(second for _, second in steps)
