"""What to leave out or change when a server refuses a part of a request that we can do without."""

from __future__ import annotations

import re
from typing import Any

from treadle.core.request import Request
from treadle.models.refusals.causes import Refused
from treadle.models.vendors import Dialect

# These are about what one conversation holds. The others are about the server, and hold for good.
PER_CONVERSATION = ("images", "native")

_ABOUT_THE_REQUEST = (400, 404, 413, 415, 422, 500)
_NOT_OUR_DOING = ("key", "quota", "slip", "tools")
# What the server says, what the request must have held for that to be our doing, and the change.
_RULES: tuple[tuple[str, bytes, dict[str, Any]], ...] = (
    (r"stream_options|include_usage", b'"stream_options"', {"stream_options": False}),
    (r"cache_control", b'"cache_control"', {"cache_marks": False}),
    (r"encrypted content is not supported|\Winclude\W\W", b'"include":', {"encrypted_reasoning": False}),
    (r"\bstrict\b|invalid schema|invalid_function_parameters", b'"strict":true', {"strict": False}),
    (r"tool_choice", b'"tool_choice"', {"tool_choice": False}),
    (r"must alternate|unexpected role .{0,3}user|alternat\w+ .{0,20}roles", b"", {"alternate": True}),
    (r"(?:call[ _]?id|\.id\b).{0,80}(?:length|too long|pattern|must be a-z)", b"", {"short_ids": True}),
    (r"reasoning_content.{0,60}must be passed|missing.{0,5}reasoning_c", b"", {"reasoning_content": True}),
    (r"signature|thinking.{0,3} block|encrypted.content|reasoning|\brs_", b"", {"native": False}),
    (r"different conversation", b"", {"native": False}),
    (r"grammar|schema conversion", b'"tools"', {"grammar": True}),
)
_OUTPUT = r"format|schema|grammar|json.mode|output_config|structured output|mime.?type"
_IMAGES = r"image|\bvision|multi-?modal|mmproj|media.?type|content.{0,20}must be a string"


def find_workaround(
    refusal: Refused, request: Request, body: bytes, dialect: Dialect, has_images: bool
) -> dict[str, Any]:
    """The changes to `dialect` that may get the request through, if any."""
    if refusal.mid_reply or refusal.status not in _ABOUT_THE_REQUEST or refusal.cause in _NOT_OUR_DOING:
        return {}
    with_images = dialect.images and has_images
    if with_images and (refusal.status == 413 or refusal.mentions(_IMAGES)):
        return {"images": False}
    if refusal.cause == "overflow":
        return {}
    for said, sent, change in _RULES:
        if refusal.mentions(said) and sent in body and dialect._replace(**change) != dialect:
            return change
    limit = re.search(r"max_tokens: \d+ > (\d+)", refusal.evidence)
    if limit and int(limit[1]) < dialect.max_tokens:
        return {"max_tokens": int(limit[1])}
    if request.output is not None and dialect.output != "never" and refusal.mentions(_OUTPUT):
        return {"output": "never"}
    # Servers have many words for a picture that they cannot read, and it would fail every later request.
    return {"images": False} if with_images and refusal.cause == "request" else {}
