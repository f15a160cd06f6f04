"""Makes untrusted text safe for a terminal.

Dangerous characters are spelled out one at a time, so it does not matter where a stream was cut.
"""

import re

# Controls other than tab and line ends, what reorders text, and halves of surrogate pairs.
_DANGEROUS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
# Python calls these printable, but they leave no mark: fillers and variation selectors.
_BLANK = r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"


def plain(text: str) -> str:
    """The text, with whatever a terminal would act on written as an escape, such as `\\x1b`."""
    return re.sub(_DANGEROUS, lambda found: _spell(found[0]), text)


def one_line(text: str, length: int = 2000) -> str:
    """Plain text on one line, cut to this length."""
    line = plain(" ".join(text[: length * 8].split()))
    return line if len(line) <= length else line[: length - 1] + "…"


def visible(text: str) -> str:
    """Stricter than `plain`, for what a person must approve: every character leaves a mark."""
    marked = "".join(char if char.isprintable() or char in "\n\t" else _spell(char) for char in text)
    return re.sub(_BLANK, lambda found: _spell(found[0]), marked)


def _spell(char: str) -> str:
    return char.encode("unicode_escape").decode()
