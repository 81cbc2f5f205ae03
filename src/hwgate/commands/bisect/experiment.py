"""What the user wants run on each release or commit."""

from dataclasses import dataclass, replace

from hwgate.core.settings import WITH_VALUES, Settings


@dataclass(frozen=True)
class Experiment:
    words: tuple[str, ...]
    """CASE: one word, or a command's."""
    tier: str | None = None
    gpu: str | None = None
    signature: str | None = None
    repeat: int = 1
    gpu_count: int = 1
    values: bool = False

    def applied_to(self, settings: Settings) -> Settings:
        return replace(settings, env={**settings.env, WITH_VALUES: "1"}) if self.values else settings

    def flags(self) -> list[str]:
        options = {"--tier": self.tier, "--gpu": self.gpu, "--signature": self.signature}
        flags = [part for name, value in options.items() if value for part in (name, value)]
        flags += ["--gpu-count", str(self.gpu_count)] * (self.gpu_count > 1)
        flags += ["--values"] * self.values
        return flags + ["--repeat", str(self.repeat)] * (self.repeat > 1)
