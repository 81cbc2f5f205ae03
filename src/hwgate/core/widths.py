"""Edits to a model's widths that keep it consistent, and the record of them."""

from collections.abc import Callable

from hwgate.core import shapes
from hwgate.core.shapes import Config

# Families whose code takes `head_dim` when it is given, though their configurations often leave it out.
_TAKE_HEAD_SIZE = ("llama", "mistral", "mixtral", "phi3", "granite", "nemotron_h", "qwen3", "qwen3_moe")
# Families whose code divides the hidden size by the heads even when `head_dim` is given.
_IGNORE_HEAD_SIZE = ("qwen2", "qwen2_moe", "qwen2_vl", "qwen2_vl_text", "qwen2_5_vl", "qwen2_5_vl_text")


class Widths:
    def __init__(self, text: Config) -> None:
        self.text = text
        self._before: dict[str, tuple[Config, int]] = {}

    def change(self, names: tuple[str, ...], new: Callable[[str, int], int]) -> bool:
        """Whether any of these sizes moved."""
        moved = False
        for table, name in shapes.places(self.text, names):
            old = table[name]
            if isinstance(old, list):
                table[name] = [new(name, n) if shapes.sizes(n) else n for n in old]
            else:
                table[name] = new(name, old)
            if table[name] != old:
                self._before.setdefault(name, (table, max(shapes.sizes(old))))
                moved = True
        return moved

    def set_experts(self, wanted: int) -> bool:
        """Lowers the experts to `wanted`, or to the next count above it that the router can work with."""
        text = self.text
        groups = shapes.size(text, shapes.EXPERT_GROUPS) or 1
        chosen = min(shapes.size(text, shapes.TOP_GROUPS) or groups, groups)
        # A group is scored by its two best experts.
        each = max(2, -(-wanted // groups), -(-shapes.size(text, shapes.TOP_K) // chosen))
        return self.change(shapes.EXPERTS, lambda _, count: min(count, each * groups))

    def pin_head_size(self) -> bool:
        """False where heads, or a Mamba layer's width, follow from the hidden size and must move with it."""
        text, family = self.text, shapes.family(self.text)
        expands = text.get("mamba_expand") or text.get("expand")
        if family in _IGNORE_HEAD_SIZE or (
            expands and not shapes.size(text, ("mamba_d_ssm", "mamba_num_heads"))
        ):
            return False
        if family in _TAKE_HEAD_SIZE and not text.get("head_dim") and shapes.head_size(text):
            text["head_dim"] = shapes.head_size(text)
        return bool(shapes.size(text, shapes.HEAD_SIZE))

    def spell_out_mlp(self) -> None:
        if "n_embd" in self.text and not shapes.size(self.text, shapes.MLP):
            self.text["n_inner"] = 4 * shapes.size(self.text, shapes.HIDDEN)

    def lines(self, reason: str) -> list[str]:
        return [
            f"{name}: {old} -> {max(shapes.sizes(table[name]))} ({reason})"
            for name, (table, old) in self._before.items()
        ]
