"""What to change when a server's refusal names a field or a limit.

Each row of `RULES` is a change to the `Dialect`, so it can apply only once: a change that is already in
place is passed over. Of the user's own settings, only a sampling hint may go and only the reply's limit
may fall, and `fitting.losses` tells of both.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from treadle.models.dialect import Dialect
from treadle.models.refusals.causes import OUTPUT_LIMIT, Refused

Change = dict[str, Any]

# These are about what one conversation holds. The others are about the server, and hold for good.
PER_CONVERSATION = ("native",)

_ABOUT_THE_REQUEST = (400, 404, 413, 415, 422, 500, 501)
_FEWEST_TOKENS = 100  # A lower limit leaves no room for an answer.


class Rule(NamedTuple):
    said: str  # a pattern for what the server says
    sent: bytes  # a pattern for what the request must have held, for that to be our doing
    change: Change | Callable[[re.Match[str], Dialect], Change]
    cause: str = ""  # that of the refusal, if it is not simply about the request


def _unknown(field: str) -> str:
    """A pattern for the ways to say that a field is not taken at all, as against having a bad value."""
    before = r"unsupported|unknown|unrecogni[sz]ed|unexpected|extra_forbidden|deprecated"
    before += r"|(?:not|n't) (?:support|allow|accept)"
    after = r"(?:not|n't) (?:supported|allowed|permitted|enabled|available)|unsupported|deprecated|disabled"
    return rf"(?:{before})[^.;]{{0,50}}\b(?:{field})\b|\b(?:{field})\b[^.;]{{0,40}}(?:{after})"


def _rename(old: str, new: str) -> Rule:
    def change(_: re.Match[str], dialect: Dialect) -> Change:
        back = (new, old) in dialect.renamed
        return {} if back else {"renamed": dialect.renamed | {(old, new)}}

    return Rule(rf"{_unknown(old)}|use\W{{1,4}}{new}\b", f'"{old}":'.encode(), change)


def _drop(setting: str) -> Rule:
    def change(_: re.Match[str], dialect: Dialect) -> Change:
        return {"dropped": dialect.dropped | {setting}}

    field = setting.replace("_", "_?")  # Gemini writes topP.
    said = rf"{_unknown(field)}|\b{field}\b[^.;]{{0,30}}only (?:be set to )?1\b"
    return Rule(said, f'(?i)"{field}":'.encode(), change)


def _limit(tokens: int, dialect: Dialect) -> Change:
    return {"most_tokens": tokens} if _FEWEST_TOKENS <= tokens < (dialect.most_tokens or 2**63) else {}


def _named_limit(found: re.Match[str], dialect: Dialect) -> Change:
    return _limit(int(found["limit"]) - found.string.startswith(" (exclusive)", found.end()), dialect)


def _rest_of_window(found: re.Match[str], dialect: Dialect) -> Change:
    """Compaction cannot help a short prompt that is refused for the room that it asks for its reply."""
    window, prompt = int(found["window"]), int(found["prompt"])
    return _limit(min(window // 2, window - prompt), dialect) if prompt < window * 7 // 8 else {}


_LIMITED = f"(?i){OUTPUT_LIMIT}".encode()
_AT_MOST = (
    r"(?:\d >|<=|\[\d+,|between \d+ and|from \d+ \(inclusive\) to|at most|less than(?: or equal to)?|up to"
    r"|(?:more|greater|larger) than|exceeds?|(?:maximum|limit)\b[a-z _]{0,40}?)"
    r"[\W_]{0,4}?(?P<limit>\d{1,9})\b"
)
_PROMPT_SHARE = r"(?P<prompt>\d{1,9}) (?:in the messages|in your prompt|of text input|input tokens)"
_SYSTEM = r"(?:system|developer)[ _]?(?:instruction|message|prompt|role)s?|role\W{1,4}system|system\W+role"
_ANY = b""

RULES = (
    # How the request is made
    Rule(r"stream_options|include_usage", b'"stream_options"', {"stream_options": False}),
    Rule(
        rf"{_unknown('stream|streaming|streamgeneratecontent')}|verified to stream|use tools with stream"
        r"|non.?stream\w* (?:only|mode)|only supports? non.?stream|stream\W{1,6}(?:must be|to)\W{1,4}false",
        _ANY,
        {"stream": False},
    ),
    Rule(rf"{_unknown(_SYSTEM)}|role.{{0,30}}not support\W+system", _ANY, {"system": False}),
    Rule(r"only user and assistant roles|invalid role\W+system", _ANY, {"system": False}),
    Rule(r"(?<![.\w])cache_control: extra", b'"cache_control"', {"mark_on_body": False}),
    Rule(r"cache_control|cache_breakpoint", b'cache_(?:control|breakpoint)"', {"cache_marks": False}),
    Rule(r"prompt_cache_key", b'"prompt_cache_key"', {"cache_key": False}),
    Rule(r"encrypted content is not supported|\Winclude\W\W", b'"include":', {"encrypted_reasoning": False}),
    # Tools
    Rule(r"property keys should match", b'"tools"', {"plain_keys": True}),
    Rule(r"\bstrict\b|invalid schema|invalid_function_parameters", b'"strict":true', {"strict": False}),
    Rule(r"\$ref|\$defs", rb'"\$ref"', {"references": False}),
    Rule(r"tool_choice", b'"tool_choice"', {"tool_choice": False}),
    Rule(r"tool choice is none", b'"tool_choice"', {"tool_choice": False}, cause="slip"),
    # Settings
    _rename("max_tokens", "max_completion_tokens"),
    _rename("max_completion_tokens", "max_tokens"),
    _rename("seed", "random_seed"),
    *map(_drop, ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty")),
    Rule(rf"(?:{OUTPUT_LIMIT}|maximum tokens).{{0,120}}?{_AT_MOST}", _LIMITED, _named_limit),
    Rule(r"can only afford (?P<limit>\d{1,9})", _ANY, _named_limit, "quota"),
    Rule(rf"length is (?P<window>\d{{1,9}}).*?{_PROMPT_SHARE}", _LIMITED, _rest_of_window, "overflow"),
    Rule(r"(?P<prompt>\d{1,9}) \+ \d+ > (?P<window>\d{1,9})", _LIMITED, _rest_of_window, "overflow"),
    Rule(r"<= (?P<window>\d{1,9})\W+given: (?P<prompt>\d{1,9})", _LIMITED, _rest_of_window, "overflow"),
    # The history
    Rule(r"must alternate|unexpected role .{0,3}user|alternat\w+ .{0,20}roles", _ANY, {"alternate": True}),
    Rule(r"(?:call[ _]?id|\.id\b).{0,80}(?:length|too long|pattern|must be a-z)", _ANY, {"short_ids": True}),
    Rule(
        r"reasoning_content.{0,60}must be passed|missing.{0,5}reasoning_c", _ANY, {"reasoning_content": True}
    ),
    Rule(r"signature|thinking.{0,3} block|encrypted.content|reasoning|\brs_", _ANY, {"native": False}),
    Rule(r"different conversation", _ANY, {"native": False}),
    # Schemas. Arguments and answers are checked here in any case.
    Rule(r"grammar|schema conversion", b'"tools"', {"grammar": True}),
    Rule(
        r"format|schema|grammar|json.mode|output_config|structured output|mime.?type",
        _ANY,
        {"output": "never"},
    ),
)


def is_about_the_request(refusal: Refused) -> bool:
    return refusal.status in _ABOUT_THE_REQUEST and refusal.cause not in ("key", "quota", "slip", "tools")


def adaptations(refusal: Refused, body: bytes, dialect: Dialect) -> Iterator[Change]:
    """The changes to `dialect` that may get the request through, the likeliest first."""
    plain = is_about_the_request(refusal) and refusal.cause != "overflow"
    for rule in RULES:
        applies = rule.cause == refusal.cause if rule.cause else plain
        found = re.search(rule.said, refusal.evidence) if applies else None
        if found and re.search(rule.sent, body):
            change = rule.change(found, dialect) if callable(rule.change) else rule.change
            if dialect._replace(**change) != dialect:
                yield change
