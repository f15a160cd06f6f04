"""Tokens spent, and what they cost."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib import import_module

# Google's tiers are in proportion for every model, but the list has them only for some.
_UNLISTED_TIERS = {("google", "priority"): 1.8, ("google", "flex"): 0.5}


@cache
def load_prices_meanwhile() -> None:
    """The list is slow to load, so that is done while a model thinks. The delay lets the request go first."""
    timer = threading.Timer(0.2, import_module, ["genai_prices.data"])
    timer.daemon = True
    timer.start()


@dataclass(frozen=True)
class Usage:
    """The tokens of one request, or the total of several. Input includes cache reads and writes."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = field(default=0, repr=False)
    priced_as: str | None = field(default=None, repr=False)  # "provider:model" in genai-prices
    billed: float | None = field(default=None, repr=False)  # dollars, where no look-up is needed
    parts: tuple[Usage, ...] | None = field(default=None, repr=False, compare=False)
    tier: str = field(default="", repr=False)  # such as "priority", where it is not the standard one
    markup: float = field(default=1.0, repr=False)  # over the list's price
    # What has a price of its own, such as ("web_searches", 2), in genai-prices' units.
    extras: tuple[tuple[str, int], ...] = field(default=(), repr=False)
    at: float | None = field(default=None, repr=False, compare=False)  # the Unix time whose prices apply
    # The look-up's result, as it was saved. It is put off until then because the list is slow to load.
    listed: float | None = field(default=None, repr=False, compare=False)

    @classmethod
    def total(cls, usages: Iterable[Usage]) -> Usage:
        # The parts are kept because prices depend on the model and on the size of each request.
        parts = tuple(part for usage in usages for part in usage.requests)
        return cls(
            sum(part.input_tokens for part in parts),
            sum(part.output_tokens for part in parts),
            sum(part.cached_tokens for part in parts),
            sum(part.cache_write_tokens for part in parts),
            parts=parts,
        )

    def __add__(self, other: Usage) -> Usage:
        return Usage.total((self, other))

    @property
    def requests(self) -> tuple[Usage, ...]:
        return (self,) if self.parts is None else self.parts

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @cached_property
    def cost(self) -> float | None:
        """Dollars, or None if any request has no known price."""
        if self.parts is not None:
            costs = [part.cost for part in self.parts]
            return None if None in costs else sum((cost or 0.0 for cost in costs), 0.0)
        if self.billed is not None or self.priced_as is None:
            return self.billed
        if self.listed is not None:
            return self.listed
        try:
            return self._look_up(self.priced_as, dict(self.extras))
        except ValueError:  # The provider's details contradict its totals.
            return self._look_up(self.priced_as, {})

    def _look_up(self, priced_as: str, extras: dict[str, int]) -> float | None:
        import genai_prices

        provider, _, model = priced_as.partition(":")
        if provider == "azure" and self.tier:  # Only OpenAI's own entries have the tiers.
            provider = "openai"
        tokens = genai_prices.Usage(
            input_tokens=max(self.input_tokens, self.cached_tokens + self.cache_write_tokens),
            output_tokens=self.output_tokens,
            cache_read_tokens=self.cached_tokens,
            cache_write_tokens=self.cache_write_tokens,
            **extras,
        )
        try:
            price = genai_prices.calc_price(
                tokens,
                model,
                provider_id=provider or None,
                genai_request_timestamp=datetime.fromtimestamp(self.at, UTC) if self.at else None,
                price_context={"service_tier": self.tier, "speed": self.tier} if self.tier else None,
            )
        except LookupError:
            return None
        has_tier = any(self.tier in variant.when.values() for variant in price.model.price_variants or ())
        times = 1.0 if has_tier else _UNLISTED_TIERS.get((provider, self.tier), 1.0)
        return float(price.total_price) * times * self.markup
