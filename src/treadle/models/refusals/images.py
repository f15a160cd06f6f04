"""Which images to go without, when a request that holds some is refused: as few as will do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from treadle.core.attachments import File
from treadle.core.messages import Message, Reply, Results, Said
from treadle.models.jsontext import dump, load
from treadle.models.refusals.adaptations import is_about_the_request
from treadle.models.refusals.causes import Refused

Place = tuple[int, int]  # a message, and one of its images

NO_IMAGE = "[An image is left out here: the model could not take it.]"
_IMAGES = r"image|\bvision|multi-?modal|mmproj|media.?type|content.{0,20}must be a string"
_COUNT = (
    r"(?:at most|up to|maximum(?: of)?|more than) (\d{1,4}) image"
    r"|too many images[^>]*?(?:>|max\D*) ?(\d{1,4})"
)
_FEW = 20  # Above this many images, Claude takes only small ones.
_PATH = r"\b(?:messages|input|contents)(?:\.\w+|\[\d+\])+"


def names_images(refusal: Refused) -> bool:
    return refusal.status == 413 or refusal.mentions(_IMAGES)


def choices(refusal: Refused, body: bytes, messages: Sequence[Message]) -> Iterator[list[Message]]:
    """The messages, each time without other images. Only the last choice has none left."""
    if not is_about_the_request(refusal) or not (names_images(refusal) or refusal.cause == "request"):
        return
    images = {(at, n): image for at, one in enumerate(messages) for n, image in enumerate(_images(one))}
    places = list(images)
    newest = [place for place in places if place[0] == places[-1][0]]
    older = places[: len(places) - len(newest)]
    # Servers have many words for a picture that they cannot read, and it would fail every later request.
    suspects = [_named(refusal, body, images), older, newest, places]
    for left_out in dict.fromkeys(frozenset(some) for some in suspects if some):
        yield [_without(one, {n for where, n in left_out if where == at}) for at, one in enumerate(messages)]


def without_images(message: Message) -> Message:
    return _without(message, set(range(len(_images(message)))))


def _named(refusal: Refused, body: bytes, images: dict[Place, File]) -> list[Place]:
    """The oldest, if the server says how many it takes. Otherwise those at the path that it gives."""
    count = re.search(_COUNT, refusal.evidence)
    most = int(count[1] or count[2]) if count else _FEW if refusal.mentions("many.image") else 0
    if 0 < most < len(images):
        return list(images)[:-most]
    if not (path := re.search(_PATH, refusal.evidence)):
        return []
    part: Any = load(body)
    for step in re.findall(r"\w+", path[0]):  # Some steps name a type, and lead nowhere.
        if isinstance(part, list) and step.isdecimal() and int(step) < len(part):
            part = part[int(step)]
        elif isinstance(part, dict):
            part = part.get(step, part)
    there = dump(part).decode()
    return [place for place, image in images.items() if image.base64 in there]


def _images(message: Message) -> list[File]:
    return [] if isinstance(message, Reply) else list(filter(_is_image, message.attachments))


def _is_image(part: str | File) -> bool:
    return isinstance(part, File) and part.kind == "image"


def _without(message: Message, numbers: set[int]) -> Message:
    if not numbers or isinstance(message, Reply):
        return message
    goes = (number in numbers for number in range(len(_images(message))))
    if isinstance(message, Said):
        parts = (NO_IMAGE if _is_image(part) and next(goes) else part for part in message.parts)
        return replace(message, parts=tuple(parts))
    calls = []
    for call in message.calls:
        kept = tuple(file for file in call.attachments if not (_is_image(file) and next(goes)))
        note = f"\n{NO_IMAGE}" * (len(call.attachments) - len(kept))
        calls.append(replace(call, attachments=kept, content=(call.content or "") + note))
    return Results(tuple(calls))
