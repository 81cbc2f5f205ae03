"""A scheduler for vLLM's `scheduler_cls` that drops the tokens which no real GPU would have sampled.

The emulator answers each chunk of a prompt with a token, as it cannot tell the last chunk from the others.
"""

from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler


class ChunkAwareScheduler(AsyncScheduler):  # type: ignore[misc]
    def _update_request_with_output(self, request: Any, *tokens: Any, **options: Any) -> Any:
        if not request.num_output_placeholders:
            return [], False
        return super()._update_request_with_output(request, *tokens, **options)
