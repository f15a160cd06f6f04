"""Makes untrusted text safe for a terminal.

Dangerous characters are spelled out one at a time, so it does not matter where a stream was cut.
"""

import re

# Controls other than tab and line ends, what reorders text, and halves of surrogate pairs.
_DANGEROUS = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"


def plain(text: str) -> str:
    """The text, with whatever a terminal would act on written as an escape, such as `\\x1b`."""
    return re.sub(_DANGEROUS, lambda found: _spell(found[0]), text)


def one_line(text: str, length: int = 2000) -> str:
    """Plain text on one line, cut to this length."""
    line = plain(" ".join(text[: length * 8].split()))
    return line if len(line) <= length else line[: length - 1] + "…"


def _spell(char: str) -> str:
    return char.encode("unicode_escape").decode()
