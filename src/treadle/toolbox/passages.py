"""Finding the text that an edit names or, failing that, what the model may have meant."""

import heapq
import re
from collections import Counter
from difflib import SequenceMatcher

from treadle import Retry
from treadle.secrets import MASK
from treadle.toolbox.workspace import unix_newlines

LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"

_COMPARED = 200  # lines, and characters of each: comparing takes quadratic time
_SHOWN_LINES = 30
_SHOWN_CHARACTERS = 2_000


def places_of(old_text: str, text: str, path: str, every: bool) -> list[tuple[int, int]]:
    if not old_text:
        raise Retry("old_text is empty. Give the text to replace.")
    # The model sees every line end as "\n".
    wanted = re.compile(LINE_END.join(map(re.escape, unix_newlines(old_text).split("\n"))))
    first = wanted.search(text)
    if first is None:
        advice = _nearest(old_text, text) or "Read the file, and copy the text exactly."
        raise Retry(f"old_text is not in {path}. {advice}")
    if not every and (second := wanted.search(text, first.start() + 1)):
        one, two = (unix_newlines(text[: place.start()]).count("\n") + 1 for place in (first, second))
        raise Retry(
            f"old_text is in {path} more than once, first at lines {one} and {two}. "
            "Include more of the text around it, or give replace_all=true."
        )
    # The words of a mask are not in the file, and to replace one of them would lose the secret.
    masks = re.finditer(re.escape(MASK), text)
    within = {at for mask in masks for at in range(mask.start() + 1, mask.end())}
    return [place.span() for place in wanted.finditer(text) if within.isdisjoint(place.span())] or [
        first.span()
    ]


def _nearest(old_text: str, text: str) -> str:
    lines = unix_newlines(text).removeprefix("\ufeff").split("\n")
    wanted = [line.strip() for line in unix_newlines(old_text).strip().split("\n")[:_COMPARED]]
    start = _by_shared_lines(wanted, lines)
    if start is None:
        start = _by_likeness(wanted, lines)
    if start is None:
        return ""
    end, start = start + len(wanted), max(start, 0)
    # Of a long passage, what matters is where it first differs.
    while end - start > _SHOWN_LINES and start < len(lines) and lines[start] in old_text:
        start += 1
    shown = "\n".join(lines[start : min(end, start + _SHOWN_LINES)])[:_SHOWN_CHARACTERS]
    return f"Copy it exactly, with its indentation. The nearest text starts at line {start + 1}:\n{shown}"


def _by_shared_lines(wanted: list[str], lines: list[str]) -> int | None:
    """Each line that both have votes for where the passage starts. A rare line counts for more."""
    offsets = {line: at for at, line in enumerate(wanted) if any(map(str.isalnum, line))}
    found = [(at, line) for at, line in enumerate(map(str.strip, lines)) if line in offsets]
    uses = Counter(line for _, line in found)
    votes: dict[int, float] = {}
    for at, line in found:
        votes[at - offsets[line]] = votes.get(at - offsets[line], 0) + len(line) / uses[line]
    return max(votes, key=votes.__getitem__, default=None)


def _by_likeness(wanted: list[str], lines: list[str]) -> int | None:
    longest = max(wanted, key=len)
    sought, words = longest[:_COMPARED], set(re.findall(r"\w+", longest))

    def shared_words(at: int) -> int:
        return len(words.intersection(re.findall(r"\w+", lines[at])))

    def likeness(at: int) -> float:
        return SequenceMatcher(None, sought, lines[at].strip()[:_COMPARED], autojunk=False).ratio()

    best = max(heapq.nlargest(_COMPARED, range(len(lines)), key=shared_words), key=likeness)
    return best - wanted.index(longest) if sought and likeness(best) >= 0.4 else None
