"""How much one script may use."""

from dataclasses import dataclass

from treadle.core.errors import UsageError


@dataclass(frozen=True)
class ScriptLimits:
    max_seconds: float
    max_memory: int
    max_calls: int
    max_output: int

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            kinds = (int, float) if name == "max_seconds" else (int,)
            if type(limit) not in kinds or not 0 < limit < 1e15:
                kind = "number" if float in kinds else "whole number"
                raise UsageError(f"{name} must be a {kind} above zero, not {limit!r}.")
