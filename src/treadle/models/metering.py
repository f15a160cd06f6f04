"""What a response says was spent on it. It is read apart from the reply, which may turn out void."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from treadle.core.usage import Usage
from treadle.models.protocols.decoding import count

Json = dict[str, Any]
Price = tuple[float, float] | tuple[float, float, float] | tuple[float, float, float, float]
"""Dollars for a million tokens: of input, of output and, if they differ, of cache reads and cache writes."""

_REPORTS = frozenset(("usage", "usageMetadata", "response", "output", "x_groq", "done"))
_OTHER_TIERS = ("priority", "fast", "ultrafast", "flex")  # those that the price list tells apart
_REGIONS = {"us": 1.1}  # what Anthropic charges for keeping to one
_TICKS_TO_A_DOLLAR = 1e10


class Meter:
    def __init__(self, protocol: str) -> None:
        self._protocol = protocol
        self._counts: Json = {}
        self._model = ""
        self._tier = ""
        self._searches = 0

    def take(self, document: Json) -> None:
        """Counts are cumulative, and a later document may leave some out."""
        if document.get("type") == "message_start":
            document = _object(document, "message")
        elif _REPORTS.isdisjoint(document) or not any(map(document.get, _REPORTS)):
            return
        report = _object(document, "response") or _object(document, "x_groq") or document
        counts = _object(report, "usage") or _object(document, "usage") or _object(report, "usageMetadata")
        if self._protocol == "ollama":
            counts = document
        self._counts |= {name: value for name, value in counts.items() if value or name == "cost"}
        self._model = _text(report, "model") or self._model
        names = ("speed", "service_tier", "serviceTier", "trafficType")
        if named := [place[name] for place in (counts, report) for name in names if place.get(name)]:
            tiers = [str(tier).lower().removeprefix("on_demand_") for tier in named]
            self._tier = next((tier for tier in tiers if tier in _OTHER_TIERS), "")
        if "output" in report or "candidates" in report:
            self._searches = _searches(report) or self._searches

    def usages(self, priced_as: str | None, price: Price | None, reports_cost: bool) -> list[Usage]:
        """The reply's own comes first. Any others are for work that left nothing in the conversation."""
        usages = _READERS[self._protocol](self._counts)
        if self._searches:
            usages[0] = replace(usages[0], extras=(*usages[0].extras, ("web_searches", self._searches)))
        reported = _reported_cost(self._counts) if reports_cost else None
        provider, _, model = (priced_as or "").partition(":")
        if provider == "azure":  # A deployment may have any name, even another model's.
            model = self._model or model
        for place, usage in enumerate(usages):
            billed = 0.0 if place and reported is not None else reported
            usages[place] = replace(
                usage,
                # With no counts, the cost is unknown.
                priced_as=f"{provider}:{usage.priced_as or model}"
                if provider and usage.total_tokens
                else None,
                billed=_at_price(usage, price) if price else billed,
                tier=self._tier,
                markup=_REGIONS.get(str(self._counts.get("inference_geo")), 1.0),
                at=time.time() if priced_as else None,
            )
        return usages

    @property
    def has_output(self) -> bool:
        return _READERS[self._protocol](self._counts)[0].output_tokens > 0


def _chat(counts: Json) -> list[Usage]:
    read, details = count(counts, "prompt_tokens"), counts.get("prompt_tokens_details")
    written = count(counts, "completion_tokens")
    cached = count(details, "cached_tokens") or count(counts, "prompt_cache_hit_tokens")
    extras = _extras(input_audio_tokens=count(details, "audio_tokens"))
    own = Usage(read, written, cached, count(details, "cache_write_tokens"), extras=extras)
    # Google and xAI leave the thoughts out of the completion, but not out of the total.
    thoughts = count(counts, "total_tokens") - read - written
    return [own, Usage(0, thoughts)] if read and thoughts > 0 else [own]


def _responses(counts: Json) -> list[Usage]:
    read, written = count(counts, "input_tokens"), count(counts, "output_tokens")
    details = counts.get("input_tokens_details")
    return [Usage(read, written, count(details, "cached_tokens"), count(details, "cache_write_tokens"))]


def _anthropic(counts: Json) -> list[Usage]:
    """The totals leave out summaries, an advisor's work, and the attempts of a model that declined."""
    steps = _objects(counts, "iterations")
    fallback = next((_text(step, "model") for step in steps if step.get("type") == "fallback_message"), "")
    apart = [
        step
        for step in steps
        if step.get("type") not in ("message", "fallback_message")
        or (fallback and _text(step, "model") != fallback)
    ]
    return [_claude(counts, fallback), *(_claude(step, _text(step, "model")) for step in apart)]


def _claude(counts: Json, model: str) -> Usage:
    cached, stored = count(counts, "cache_read_input_tokens"), count(counts, "cache_creation_input_tokens")
    extras = _extras(
        cache_write_1h_tokens=count(counts, "cache_creation", "ephemeral_1h_input_tokens"),
        web_searches=count(counts, "server_tool_use", "web_search_requests"),
    )
    read = count(counts, "input_tokens") + cached + stored
    return Usage(read, count(counts, "output_tokens"), cached, stored, model or None, extras=extras)


def _gemini(counts: Json) -> list[Usage]:
    def of_kind(modality: str, field: str) -> int:
        listed = _objects(counts, field)
        return sum(count(kind, "tokenCount") for kind in listed if kind.get("modality") == modality)

    extras = _extras(
        input_audio_tokens=of_kind("AUDIO", "promptTokensDetails"),
        cache_audio_read_tokens=of_kind("AUDIO", "cacheTokensDetails"),
        output_image_tokens=of_kind("IMAGE", "candidatesTokensDetails"),
    )
    written = count(counts, "candidatesTokenCount") + count(counts, "thoughtsTokenCount")
    read, cached = count(counts, "promptTokenCount"), count(counts, "cachedContentTokenCount")
    from_tools = count(counts, "toolUsePromptTokenCount")
    return [Usage(read, written, cached, extras=extras), *([Usage(from_tools)] if from_tools else ())]


def _ollama(counts: Json) -> list[Usage]:
    read, cached = count(counts, "prompt_eval_count"), count(counts, "prompt_eval_cached_count")
    return [Usage(read, count(counts, "eval_count"), cached)]


# A reader sets `priced_as` only for the work of a model other than the one that was asked.
_READERS: dict[str, Callable[[Json], list[Usage]]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "ollama": _ollama,
}


def _searches(report: Json) -> int:
    """OpenAI and Google charge for each, but leave them out of the usage."""
    calls = [item for item in _objects(report, "output") if item.get("type") == "web_search_call"]
    searches = sum(_object(call, "action").get("type", "search") == "search" for call in calls)
    for candidate in _objects(report, "candidates"):
        queries = _object(candidate, "groundingMetadata").get("webSearchQueries")
        searches += len(queries) if isinstance(queries, list) else 0
    return searches


def _reported_cost(counts: Json) -> float | None:
    """xAI's, or OpenRouter's. With the user's own key, the latter lists the model's share apart."""
    if ticks := count(counts, "cost_in_usd_ticks"):
        return ticks / _TICKS_TO_A_DOLLAR
    costs = [counts.get("cost")]
    if counts.get("is_byok"):
        costs.append(_object(counts, "cost_details").get("upstream_inference_cost"))
    known = [cost for cost in costs if isinstance(cost, int | float) and 0 <= cost < 1e9]
    return float(sum(known)) if len(known) == len(costs) else None


def _at_price(usage: Usage, price: Price) -> float | None:
    if any(price) and not usage.total_tokens:
        return None
    plain = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    tokens = (plain, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens)
    rates = (*price, price[0], price[0])
    return sum(number * rate for number, rate in zip(tokens, rates, strict=False)) / 1e6


def _extras(**counts: int) -> tuple[tuple[str, int], ...]:
    return tuple((name, number) for name, number in counts.items() if number)


def _text(document: Json, name: str) -> str:
    return value if isinstance(value := document.get(name), str) else ""


def _object(document: Json, name: str) -> Json:
    return value if isinstance(value := document.get(name), dict) else {}


def _objects(document: Json, name: str) -> list[Json]:
    value = document.get(name)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
