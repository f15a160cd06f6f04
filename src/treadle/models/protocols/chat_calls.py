"""Puts Chat Completions' call fragments together.

They are meant to be joined by index. But servers leave the index out or use one for every call, repeat
or omit ids, and send the name or all the arguments so far with every fragment, so no field alone can be
trusted.
"""

from __future__ import annotations

from typing import Any

from treadle.models.jsontext import load
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.parts import Part

# Signatures and the like, which a message or a call must carry when it goes back.
OPAQUE_FIELDS = ("extra_content", "provider_specific_fields", "thought_signature", "reasoning_opaque")
_USUAL_FIELDS = frozenset(("index", "id", "type", "function"))


class CallFragments:
    def __init__(self, decoder: BaseDecoder) -> None:
        self._decoder = decoder
        self._by_index: dict[Any, Part] = {}
        self._repeated_head: tuple[str, str] | None = None  # an id and name that may open another call
        self._parsing_allowance = 2**16
        self._resent: dict[Part, list[int]] = {}  # the fragments' sizes, while each has repeated the last

    def add(self, fragment: dict[str, Any], streamed: bool) -> None:
        decoder, function, index = self._decoder, fragment.get("function") or fragment, fragment.get("index")
        id, name, arguments = fragment.get("id"), function.get("name"), function.get("arguments")
        part = self._by_index.get(index)
        if id or name or part is None or self._repeated_head:
            if not (id or name or arguments):
                return
            if self._repeated_head and not (id or name):
                id, name = self._repeated_head
            id, name, self._repeated_head = str(id or ""), str(name or ""), None
            part = self._continued(index, id, name, arguments) if streamed else None
            part = self._by_index[index] = part or self._begin(id, name)
            part.id, part.name = part.id or id, part.name or name
        if not _USUAL_FIELDS.issuperset(fragment):
            decoder.keep(part, {field: fragment[field] for field in OPAQUE_FIELDS if fragment.get(field)})
        if type(arguments) is not str:
            decoder.give(part, arguments)
        elif part in self._resent and self._repeats(part, arguments):
            return
        else:
            decoder.write(part, arguments)
            self._parsing_allowance += 2 * len(arguments)
            if "}" not in arguments or arguments.rstrip()[-1] != "}":
                return
        self._announce_if_whole(part)

    def _continued(self, index: Any, id: str, name: str, arguments: Any) -> Part | None:
        """The call that a fragment belongs to, or None if it opens one."""
        calls, part = self._decoder.calls, self._by_index.get(index)
        if id and (index is None or not name):
            part = next((call for call in reversed(calls) if call.id == id), part)
        if part is None:
            return calls[-1] if calls and not (name or id) else None
        if not (name and part.name):
            return part
        opens_object = not isinstance(arguments, str) or arguments.lstrip().startswith("{")
        if id and part.id and id != part.id:
            # Some proxies make up a new id for every fragment.
            goes_on = name == part.name and arguments and not opens_object and arguments != "null"
            return part if goes_on and not self._is_whole(part) else None
        if name != part.name:
            if part.text or not any(tool.name.startswith(part.name + name) for tool in self._decoder.tools):
                return None
            part.name += name
            return part
        if not arguments:
            self._repeated_head = (id, name)  # The next fragment will tell.
            return part
        sent_again = id and id == part.id and (part.value or part.text) in ("{}", arguments)
        return None if opens_object and not sent_again and self._is_whole(part) else part

    def _begin(self, id: str, name: str) -> Part:
        if self._decoder.calls:
            self._announce_if_whole(self._decoder.calls[-1])
        part = self._decoder.open_call(id, name)
        self._resent[part] = []
        return part

    def _repeats(self, part: Part, arguments: str) -> bool:
        """Take a fragment in place of the text so far, if it starts with that text."""
        sizes, so_far = self._resent[part], part.text
        if not arguments:
            return False
        if not arguments.startswith(so_far):
            self._join_after_all(part)
            return False
        sizes.append(len(arguments))
        if not so_far:
            return False
        self._decoder.spend(len(arguments) - len(so_far))
        part.pieces = [arguments]
        return True

    def _join_after_all(self, part: Part) -> None:
        """They only looked like repeats, as in {"a": followed by {"a": 1}."""
        text, sizes = part.text, self._resent.pop(part)
        if sum(sizes[:-1]) < self._decoder.room:  # So many were no coincidence.
            self._decoder.spend(sum(sizes[:-1]))
            part.pieces = [text[:size] for size in sizes]

    def settle(self) -> None:
        """The reply is over."""
        for part, sizes in list(self._resent.items()):
            if len(sizes) > 1 and not part.ready and not (self._decoder.finish == "stop" and _loads(part)):
                self._join_after_all(part)

    def _announce_if_whole(self, part: Part) -> None:
        if self._decoder.eager and part.name and not part.ready and self._is_whole(part):
            self._decoder.announce(part)

    def _is_whole(self, part: Part) -> bool:
        if part.value:
            return True
        # Source code in an argument ends many fragments with a brace. Parsing at each would be quadratic.
        if self._parsing_allowance < 0:
            return False
        if _loads(part):
            return True
        self._parsing_allowance -= len(part.text)
        return False


def _loads(part: Part) -> bool:
    try:
        return isinstance(load(part.text), dict)
    except ValueError:
        return False
