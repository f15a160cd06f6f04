"""What the suites' stand-in tools share."""

import re
import unicodedata


def fold(text):
    """Without case, accents or outer spaces."""
    return (
        "".join(c for c in unicodedata.normalize("NFKD", str(text)) if not unicodedata.combining(c))
        .casefold()
        .strip()
    )


def pick(table, key, what):
    """The entry under this key, or the error that a real service would give."""
    for name, value in table.items():
        if fold(name) == fold(key):
            return value
    raise LookupError(f"No {what} {key!r} was found")


def matches(query, text):
    """Whether any word of the query is in the text, as a simple search box decides."""
    return any(word.removesuffix("s") in fold(text) for word in re.findall(r"\w{3,}", fold(query)))
