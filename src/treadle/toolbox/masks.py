"""Showing part of a text with no piece of a secret, and putting secrets back where masks are written."""

import re

from treadle import Retry
from treadle.secrets import LONGEST, MASK, find, redact

_LABEL_LENGTH = 200


def masked_part(text: str, start: int, end: int, bare: bool = False) -> str:
    """`text[start:end]`, masked as it would be within the whole."""
    origin = max(start - LONGEST, 0)
    pieces, position = [], start
    for first, last in find(text[origin : end + LONGEST], labelled=True, bare=bare):
        if origin + first < end and origin + last > start:
            pieces += [text[position : origin + first], MASK]
            position = origin + last
    return "".join([*pieces, text[position:end]])


class Masked:
    """A file's text as the model is shown it, and changes to that which keep the secrets."""

    def __init__(self, text: str, bare: bool) -> None:
        self._text, self._bare = text, bare
        self._secrets = find(text, labelled=True, bare=bare)
        self.shown = masked_part(text, 0, len(text), bare) if self._secrets else text

    def replace(self, start: int, end: int, new: str) -> str:
        """The real text with `new` for `shown[start:end]`.

        A mask in `new` becomes the secret that followed the same word in what is replaced. Going by their
        order would swap two keys whenever their entries are moved.
        """
        start, end = self._real(start), self._real(end)
        self._refuse_redaction(start, end, new)
        opening, *pieces = new.split(MASK)
        text = self._text[:start] + opening
        written = []
        choices = self._by_label(start, end) if pieces else {}
        for piece in pieces:
            secret = _only(choices.get(_label(text, len(text)), set()))
            if secret != MASK:
                written.append((len(text), len(text) + len(secret)))
            text += secret + piece
        shift = len(text) - end
        text += self._text[end:]
        before = [span for span in self._secrets if span[1] <= start]
        after = [(first + shift, last + shift) for first, last in self._secrets if first >= end]
        _check_still_masked(text, [*before, *written, *after], self._bare)
        return text

    def hidden_in(self, diff: str) -> str:
        """Mask only this file's secrets: what a model wrote must be seen, even if it looks like a key."""
        secrets = {self._text[first:last] for first, last in self._secrets}
        for secret in sorted(secrets, key=len, reverse=True):
            diff = diff.replace(secret, MASK)
        return diff

    def _refuse_redaction(self, start: int, end: int, new: str) -> None:
        """Errors and logs have another mark for a secret. Elsewhere than in a secret's place it is text."""
        labels = {
            _label(self._text, first) for first, last in self._secrets if start <= first and last <= end
        }
        text = self._text[max(start - _LABEL_LENGTH, 0) : start] + new
        if any(_label(text, found.start()) in labels for found in re.finditer(re.escape(redact(MASK)), text)):
            raise Retry(f"That would overwrite a secret with a placeholder. To keep it, write {MASK}.")

    def _real(self, position: int) -> int:
        """Where a position in `shown` lies in the real text."""
        for first, last in self._secrets:
            if position <= first:
                break
            if position < first + len(MASK):
                raise Retry(f"That cuts through {MASK}, which stands for a secret. Take all of it, or none.")
            position += last - first - len(MASK)
        return position

    def _by_label(self, start: int, end: int) -> dict[str, set[str]]:
        literal = [found.span() for found in re.finditer(re.escape(MASK), self._text)]
        choices: dict[str, set[str]] = {}
        for first, last in [*self._secrets, *literal]:
            if start <= first and last <= end:
                choices.setdefault(_label(self._text, first), set()).add(self._text[first:last])
        return choices


def _label(text: str, position: int) -> str:
    """The last word before this position, on its line."""
    line = re.split(r"[\r\n]", text[max(position - _LABEL_LENGTH, 0) : position])[-1]
    return "".join(re.findall(r"\w+", line)[-1:])


def _only(secrets: set[str]) -> str:
    if len(secrets) != 1:
        raise Retry(
            f"{MASK} stands for a secret, and it is not clear which one is meant here. A secret cannot be "
            "copied or renamed. Use edit_file on the text around it."
        )
    return next(iter(secrets))


def _check_still_masked(text: str, kept: list[tuple[int, int]], bare: bool) -> None:
    if kept and not set(find(text, labelled=True, bare=bare)).issuperset(kept):
        raise Retry("That would alter a secret in the file, or what marks it as one. Leave that to the user.")
