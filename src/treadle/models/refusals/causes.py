"""Reads a server's refusal, and says what could fix it."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from typing import Any

from treadle.core.errors import Failure, FailureKind
from treadle.core.secrets import redact
from treadle.core.text import encodable, shorten
from treadle.models.jsontext import dump

_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|too_many_prompt_tokens|request[ _]too[ _]large"
    r"|(?:prompt|input)(?: is)? too long|maximum (?:context|prompt|model) length"
    r"|(?:exceed|longer than|greater than|overflow).{0,60}context[ _](?:length|window|size|limit)"
    r"|context (?:length|window|size).{0,30}exceed|input token count.{0,20}exceeds"
    r"|reduce the length of the messages|exceeded model token limit|n_keep\W.{0,20}n_ctx"
    r"|context length of (?:only )?\d+ tokens|inputs\W{1,3}tokens \+ "
)
# Other words for it. They count only in a plain refusal, since a rate limit is worded in the same way.
_TOO_MUCH = (
    r"\b(?:input|prompt|context|messages?|conversation|request|total)[\w `'+]{0,30}(?:length|tokens?)\b"
    r"[^.;]{0,50}"
    r"(?:exceed|too (?:long|large|many)|(?:should|must) be (?:\[|<|less|at most)"
    r"|(?:longer|more) than|(?:over|above) the)"
    r"|\b(?:input|prompt|context|conversation|messages)s?\W?(?: is| are)? (?:too (?:long|large|big)|exceeds?)"
    r"|too many (?:input |prompt |total )?tokens|token limit (?:is |was )?(?:exceeded|reached)"
    r"|(?:输入|上下文|prompt).{0,20}(?:超长|超过|超出|过长)"
)
OUTPUT_LIMIT = r"max_?(?:completion_|output_?|new_)?tokens|num_predict"
_GROUPED = r"(?<![\[\d.,])\d{1,3}(?:,\d{3})+(?!\d)"  # 128,000, but not the range [1,512]
_WINDOW = (
    r'n_ctx[\\":( ]+(\d+)|> (\d+) maximum|maximum \w+ length (?:is|of) (\d+)|tokens allowed \(?(\d+)'
    r"|(\d+) maximum context length|context (?:size|length|window)(?: of| is)?(?: only)? \(?(\d+)"
    r"|limit:? (\d+), requested|\d+ \+ \d+ > (\d+)|limit of (\d+) tokens"
    r"|input length should be \[1, ?(\d+)|(?:token limit:|the limit of|max token count of|must be <=) (\d+)"
)
_NO_QUOTA = (
    r"insufficient[_ ](?:quota|balance|credits|funds)|spend(?:ing)?[_ ]limit|credit[_ ]balance"
    r'|billing_(?:hard|not|error)|"quotaid":"[^"]*perday|limit: 0(?![.\d]\d)|api usage limits'
    r"|usage_limit_(?:exceeded|reached)|exceeded_current_quota|arrearage"
)
_BAD_KEY = r"api_key_invalid|invalid_api_key|authentication_error|(?:incorrect|invalid) (?:x-)?api[ -]key"
_NO_MODEL = (
    r"model_not_found|deploymentnotfound|model_decommissioned|invalid[_ ]model|unknown model"
    r'|not a valid model|model[^"]{0,100}(?:not found|not exist)|model \\"\S+ not found|supported api model'
)
_SLIP = r"tool_use_failed|output_parse_failed|json_validate_failed"
_PARSER_CRASH = (
    r"failed to parse (?:input|tool)|xml syntax error"
    r"|(?:pars\w+|invalid|malformed).{0,30}(?:tool|function)[ _]call|tool[ _]call.{0,30}pars"
    r"|does not match the expected.{0,30}format"
)
_NO_TOOLS = (
    r"(?:not|n't) support (?:tool|function)(?![ _]choice)|tools param requires|enable-auto-tool-choice"
    r"|(?:tools?|tool use|(?:tool|function)[ _]call(?:s|ing))\W{1,4}(?:is |are )?(?:not |un)supported"
    r"|no endpoints found that support tool use|function calling is not enabled"
    r"|(?:unsupported|unknown|unrecognized)[\w ]{0,30}\W{1,4}tools\b(?![.\[])"
)
_CANNOT_RUN = r"requires more system memory|unable to load model|failed to load model"
_WAIT = (
    r'(?:"retrydelay":"|(?:(?:try|retry)[a-z ]{0,20}(?:in|after)|resets? (?:in|after)|wait(?: for)?)[: ~]+)'
)
_AMOUNT = r"(\d{1,12}(?:\.\d+)?) ?(ms|millisecond|s|sec|second|m|min|minute|h|hr|hour)s?(?![a-z])"
_SECONDS = {
    "ms": 0.001,
    "millisecond": 0.001,
    "m": 60,
    "min": 60,
    "minute": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
}
_STATUS_IN_STREAM = {
    "rate_limit": 429,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_|unsupported_|image|policy|content_filter|residency": 400,
}


class Refused(Failure):
    """An error from the server, as a status or within a stream."""

    def __init__(self, status: int, headers: Mapping[str, str], body: Any, mid_reply: bool = False) -> None:
        self.mid_reply = mid_reply
        body = body[0] if isinstance(body, list) and body else body
        headers = {name.lower(): value for name, value in headers.items()}
        self.status = _inner_status(body) if status == 200 else status
        # Codes and wording are searched together, as vendors agree on the place of neither.
        self.evidence = (body if isinstance(body, str) else dump(body).decode())[:8000].lower()
        self.evidence = re.sub(r'"failed_generation":"(?:[^"\\]|\\.)*', "", self.evidence)
        self.evidence = re.sub(_GROUPED, lambda number: number[0].replace(",", ""), self.evidence)
        self.cause = self._cause()
        # Redacted first: a key that was cut in half would no longer be recognised.
        self.words = shorten(" ".join(redact(encodable(_message(body)[:8000])).split()), 500)
        kind = _KINDS.get(self.cause, "rejected")
        if (advice := headers.get("x-should-retry")) and kind in ("transient", "rejected"):
            kind = "transient" if advice == "true" else "rejected"
        super().__init__(
            kind,
            self.words,
            retry_after=_retry_after(headers, self.evidence),
            window=self._window() if kind == "overflow" else None,
        )
        # A firewall, or a server that chokes on some text, gives no other sign.
        self.may_be_content |= self.cause == "access" or (self.cause, self.status) == ("busy", 500)

    @property
    def token_allowance(self) -> int | None:
        """The input tokens allowed in a minute, if that is the limit that was hit."""
        found = re.search(r"input_token_count, limit: (\d{1,12})", self.evidence)
        return int(found[1]) if found else None

    def reworded(self, message: str) -> Refused:
        self.message = redact(message)
        self.args = (self.message,)
        return self

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern, self.evidence) is not None

    def _window(self) -> int | None:
        if sizes := re.search(_WINDOW, self.evidence):
            return int(next(filter(None, sizes.groups()))[:12]) or None
        # In any words: of two counts of tokens, one is what was sent and the other is the limit.
        counts = {int(found) for found in re.findall(r"(?<![\w.-])\d{4,9}(?![\w-])", self.words)}
        in_tokens = self.mentions("token") and not self.mentions(f"{OUTPUT_LIMIT}|byte|character")
        return min(counts) if len(counts) == 2 and in_tokens else None

    def _is_too_much(self) -> bool:
        about_one_field = re.search(rf"(?:{OUTPUT_LIMIT})\b(?!\W{{0,3}} must be <=)|image", self.evidence)
        return self.status in (400, 422) and self.mentions(_TOO_MUCH) and not about_one_field

    def _cause(self) -> str:
        status = self.status
        causes = {
            "key": status == 401 or self.mentions(_BAD_KEY),
            "quota": status == 402 or self.mentions(_NO_QUOTA),
            "overflow": status == 413 or self.mentions(_OVERFLOW) or self._is_too_much(),
            "tools": self.mentions(_NO_TOOLS),
            "slip": self.mentions(_SLIP) or (status >= 500 and self.mentions(_PARSER_CRASH)),
            "model": status < 429 and self.mentions(_NO_MODEL),
            "machine": self.mentions(_CANNOT_RUN),
            "access": status == 403 and not self.mentions("moderation|flagged"),
            "address": status in (404, 405) or 300 <= status < 400,
            "busy": status in (408, 409, 425, 429, 498, 499) or (status >= 500 and status not in (501, 505)),
        }
        return next((cause for cause, holds in causes.items() if holds), "request")


_KINDS: dict[str, FailureKind] = {"overflow": "overflow", "slip": "slip", "busy": "transient"}
_KINDS |= dict.fromkeys(("key", "quota", "model", "machine", "access", "address"), "setup")


def _inner_status(body: Any) -> int:
    """The status that an error in a 200 response stands for. Unless it says otherwise, the server broke."""
    error = body.get("error", body)
    error = error if isinstance(error, dict) else {}
    marks = [str(error.get(key)) for key in ("status_code", "code", "status", "type")]
    numbers = [int(mark) for mark in marks if re.fullmatch(r"[45]\d\d", mark)]
    named = [status for names, status in _STATUS_IN_STREAM.items() if re.search(names, " ".join(marks))]
    return 429 if 429 in named else [*numbers, *named, 500][0]


def _message(body: Any) -> str:
    if isinstance(body, str):
        title = re.search(r"(?i)<title>([^<]*)", body)
        return title[1] if title else body
    if isinstance(body, dict):
        for key in ("error", "message", "detail"):
            if body.get(key):
                metadata = body.get("metadata")  # OpenRouter keeps the real provider's words here.
                raw = metadata.get("raw") if isinstance(metadata, dict) else None
                return _message(body[key]) + (f": {raw}" if raw else "")
    return dump(body).decode()


def _retry_after(headers: Mapping[str, str], evidence: str) -> float | None:
    number = r"\d{1,12}(?:\.\d+)?"
    waits = [
        float(headers[name]) * unit
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1))
        if re.fullmatch(number, headers.get(name, "").strip())
    ]
    if waits:
        return next(filter(None, waits), 0.0)  # Azure sends 0 ms beside a real wait in seconds.
    if "retry-after" in headers:
        from email.utils import mktime_tz, parsedate_tz

        if (date := parsedate_tz(headers["retry-after"])) and date[0] <= 9999:
            return max(0.0, mktime_tz(date) - time.time())
    found = re.search(rf"{_WAIT}((?:{_AMOUNT}(?:,? and |,? )?)+)", evidence)
    if not found:
        return None
    return sum(float(amount) * _SECONDS.get(unit, 1) for amount, unit in re.findall(_AMOUNT, found[1]))
