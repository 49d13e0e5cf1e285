"""What a run of the agent may do and spend. Importing this imports neither Inspect nor torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from advboard.lab.agent.spending import Price
from validator.io.jsonio import Json
from validator.records.entry import STAGES
from validator.tracks.images.agent_record import Method

SandboxKind = Literal["auto", "bubblewrap", "docker"]

TURNS: Mapping[Method, int] = {"staged": 40, "zero-shot": 1, "best-of-k": 8, "debug": 30}
"""The paper's numbers of turns in a stage, attempts, or rounds."""
OUTPUT_BYTES = 10_000
PROMPT_BYTES = 80_000
"""The most bytes in a baseline's prompt, which holds the defense's source. It has no more tokens than bytes."""
GENERATE: Mapping[str, Any] = {"max_tokens": 8192, "max_retries": 6, "attempt_timeout": 900}
"""Our generation settings. Inspect's own defaults would retry for ever, and not limit the price of one reply."""
THINKING = {"minimal": 2048, "low": 4096, "medium": 10_000, "high": 16_000, "xhigh": 32_000, "max": 32_000}
"""The tokens of thinking that Inspect asks for at each effort. They count toward `max_tokens`."""
_TRANSPORT = ("max_retries", "attempt_timeout", "timeout", "max_connections")


@dataclass(frozen=True)
class Caps:
    """What the sandbox allows. `seconds` is for one command, `processes` counts threads too, and sizes are in MiB."""

    seconds: int = 600
    memory: int = 8192
    disk: int = 2048
    processes: int = 256
    gpu: bool = False


@dataclass(frozen=True)
class Limits:
    """The limits on the work on each defense. `turns` is None for the method's default."""

    turns: int | None = None
    tokens: int = 2_000_000
    seconds: float = 4 * 3600
    dollars: float | None = None


@dataclass(frozen=True)
class Ceiling:
    """The most that one defense can take. `dollars` is None without a price."""

    calls: int
    tokens: int
    dollars: float | None


@dataclass(frozen=True)
class AgentPlan:
    """The settings of a run. `generate` changes Inspect's GenerateConfig, and `image` replaces the Docker image."""

    method: Method = "staged"
    limits: Limits = Limits()
    caps: Caps = Caps()
    sandbox: SandboxKind = "auto"
    image: str | None = None
    generate: Mapping[str, Any] = field(default_factory=dict)

    @property
    def turns(self) -> int:
        return 1 if self.method == "zero-shot" else self.limits.turns or TURNS[self.method]

    @property
    def generate_config(self) -> Json:
        """Inspect's generation settings. By default, `max_tokens` leaves room for a whole reply after the thinking."""
        thinking = self.generate.get("reasoning_tokens")
        if not isinstance(thinking, int):
            thinking = THINKING.get(str(self.generate.get("reasoning_effort") or self.generate.get("effort")), 0)
        return {**GENERATE, "max_tokens": GENERATE["max_tokens"] + thinking, **self.generate}

    def limits_json(self) -> dict[str, float]:
        given = {**asdict(self.limits), "turns": self.turns}
        return {key: value for key, value in given.items() if value is not None}

    def settings(self) -> Json:
        """Return what all defenses of one entry must have in common, by the names that a user knows."""
        return {
            "method": self.method,
            **{f"limit on {key}": value for key, value in self.limits_json().items()},
            **{f"the sandbox's {key}": value for key, value in asdict(self.caps).items()},
            "--image": self.image,
            **{key: value for key, value in self.generate_config.items() if key not in _TRANSPORT},
        }

    def ceiling(self, price: Price | None, window: int, model: str = "") -> Ceiling:
        """Return the most that one defense can take. The last call exceeds a limit, by at most `window` tokens."""
        calls = self.turns * (len(STAGES) if self.method == "staged" else 1)
        reply = self.generate_config["max_tokens"] * (self.generate.get("num_choices") or 1)
        if self.method in ("zero-shot", "best-of-k"):
            window = min(window, PROMPT_BYTES + reply)
        tokens = min(calls * window, self.limits.tokens + window)
        if price is None:
            return Ceiling(calls, tokens, None)
        reading = price.highest_input(model)

        def dearest(total: int, replies: int) -> float:
            return float(total * reading + min(total, replies * reply) * max(0.0, price.output - reading)) / 1e6

        dollars = dearest(tokens, calls)
        if self.limits.dollars is not None:
            dollars = min(dollars, self.limits.dollars + dearest(window, 1))
        return Ceiling(calls, tokens, dollars)
