"""Makes a row's prompt from its fields."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from treadle import UsageError

_PLACE = re.compile(r"\{(\{[^{}]*\})\}|\{([^{}\n]+)\}")
_SURELY_A_NAME = re.compile(r"[\w$#][^:,]*")  # which JSON and other notations in braces are not
_NEARLY_THE_SAME = 0.85


class Template:
    """Text with `{field}` in it, for one input. Nothing is evaluated.

    A field may be called anything. So braces that could be JSON are a field if the input has one of
    that name, and otherwise text.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.places = list(dict.fromkeys(name for _, name in _PLACE.findall(text) if name.strip()))
        self.required = [name for name in self.places if _SURELY_A_NAME.fullmatch(name)]
        self._is_field = dict.fromkeys(self.required, True)
        if not self.places:
            raise UsageError('The template names no field. Write them in single braces: "Sum up {body}".')

    def fits(self, header: Collection[str]) -> bool:
        names = set(map(name_key, header))
        return names.issuperset(map(name_key, self.required)) and any(map(self.uses, header))

    def uses(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.places)

    def fill(self, fields: Mapping[str, Any]) -> str:
        """Raises `ValueError` if these fields make no prompt, `UsageError` if the template is at fault."""
        by_key = {name_key(name): value for name, value in fields.items()}
        names = [name for name in self.places if self._names_a_field(name, by_key)]
        values = {}
        for name in names or self.places:
            if name_key(name) not in by_key:
                raise ValueError(f"has no {name!r}, only {', '.join(map(repr, fields)) or 'nothing'}")
            values[name] = _text(fields.get(name, by_key[name_key(name)]))
        if not any(value.strip() for value in values.values()):
            raise ValueError(f"has nothing in {' or '.join(map(repr, values))}")
        return _PLACE.sub(lambda place: place[1] or values.get(place[2], place[0]), self.text)

    def _names_a_field(self, name: str, keys: Collection[str]) -> bool:
        """The first row decides, and no later one may show that to be wrong."""
        present = name_key(name) in keys
        if name not in self._is_field:
            self._is_field[name] = present
            near = get_close_matches(name_key(name), keys, 1, _NEARLY_THE_SAME)
            if near and not present:
                raise UsageError(
                    f"The template has {{{name}}}, and the input {near[0]!r}. "
                    "Correct the name, or double the braces to send them as text."
                )
        if present and not self._is_field[name]:
            raise UsageError(f"The first row lacks {name!r}, which the template names and a later row has.")
        return self._is_field[name]


def name_key(name: str) -> str:
    """What two spellings of a field's name share."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def _text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
