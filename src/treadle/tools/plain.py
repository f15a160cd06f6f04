"""Any value in JSON's types, with all of its data."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from datetime import datetime, timedelta
from enum import Enum
from itertools import islice
from types import FunctionType, SimpleNamespace
from typing import Any

from treadle.core.attachments import File, Image
from treadle.core.text import encodable
from treadle.tools.reader import in_script

MOST_ITEMS = 100_000  # taken from an iterator, which may be endless
_MOST_LOOPS = 200_000  # Values that all refer to each other have more paths than could ever be walked.
_EXPORTS = ("_asdict", "model_dump", "to_dicts", "to_pylist", "tolist", "to_list")
_PLAIN_COLLECTIONS = (list, tuple, deque, KeysView, ValuesView, ItemsView)


class TextOfData(str):
    """A result that comes in two forms: this text for a model, and `data` for a script."""

    data: Any


def capped(items: Iterable[Any]) -> list[Any]:
    taken = list(islice(items, MOST_ITEMS + 1))
    if len(taken) > MOST_ITEMS and in_script():
        raise ValueError(f"The result has over {MOST_ITEMS:,} items.")
    return taken if len(taken) <= MOST_ITEMS else [*taken[:-1], "[the rest was not read]"]


class Flattener:
    """For one value. Its files and images are taken out, and put in `attachments`."""

    def __init__(self, attachments: list[File]) -> None:
        self._attachments = attachments
        self._enclosing: set[int] = set()
        self._loops = 0

    def text(self, value: Any) -> str:
        from pydantic_core import to_json

        plain = self.plain(value)
        if isinstance(plain, str):
            return str.__str__(plain)
        return to_json(plain, inf_nan_mode="constants").decode()

    def plain(self, value: Any) -> Any:
        if value is None or type(value) in (int, float, bool):
            return value
        if isinstance(value, str):
            return encodable(value)
        if id(value) in self._enclosing:
            self._loops += 1
            if self._loops > _MOST_LOOPS:
                raise ValueError("its parts refer to each other in too many ways")
            return f"[the enclosing {type(value).__name__}]"
        self._enclosing.add(id(value))
        plain = self._opened(value)
        self._enclosing.remove(id(value))
        return plain

    def _opened(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return self._mapping(value)
        if isinstance(value, _PLAIN_COLLECTIONS) and not hasattr(value, "_asdict"):
            return [self.plain(item) for item in value]
        if isinstance(value, File):
            self._attachments.append(value)
            number = len(self._attachments)
            return f"[image {number}]" if isinstance(value, Image) else f"[file {number}: {value.name}]"
        simpler = _simpler(value)
        return self.plain(str(value) if type(simpler) is type(value) else simpler)

    def _mapping(self, value: Mapping[Any, Any]) -> Any:
        plain = {}
        for key, item in value.items():
            name = encodable(key) if type(key) is str else self.text(key)
            if name in plain:  # Keys such as 1 and "1" would become one.
                return [self.plain(pair) for pair in value.items()]
            plain[name] = self.plain(item)
        return plain


def _simpler(value: Any) -> Any:
    """The same data, one step nearer to JSON."""
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes_as_text(bytes(value))
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Iterator):
        return capped(value)
    if isinstance(value, type):
        return repr(value)
    if hasattr(value, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(value, field.name) for field in fields(value)}
    # The str() of a data frame or an array leaves out its middle.
    if hasattr(value, "to_csv"):
        return value.to_csv()
    if isinstance(value, datetime | timedelta) and type(value) not in (datetime, timedelta):
        return getattr(value, "isoformat", value.__str__)()  # pandas has nanoseconds, and NaT
    if getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M"):
        value = value.astype(str)  # NumPy's times would become bare numbers.
    for method in _EXPORTS:
        if hasattr(value, method):
            return getattr(value, method)()
    if isinstance(value, Sequence) and hasattr(value, "keys"):  # a database row
        pairs = list(zip(value.keys(), value, strict=True))
        return dict(pairs) if len(dict(pairs)) == len(pairs) else pairs
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    try:
        return to_jsonable_python(value)  # dates, decimals, paths and the like
    except PydanticSerializationError:
        return _contents(value)


def _contents(value: Any) -> Any:
    """Of any other object. Its repr comes last, since that may shorten it or say nothing."""
    kind: Any = type(value)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if kind.__str__ is not object.__str__:
        return _unabridged(str(value), value)
    has_repr = kind.__repr__ is not object.__repr__
    # By Python's convention, a built-in type's repr such as <Element 'a'> only describes the object.
    if has_repr and not isinstance(kind.__repr__, FunctionType) and re.match(r"<\S+ ", repr(value)):
        raise TypeError(f"a {kind.__name__} has no text that holds its data; return a string or a dict")
    if isinstance(value, Iterable):
        return capped(value)
    if has_repr and not (isinstance(value, SimpleNamespace) or hasattr(kind, "__attrs_attrs__")):
        return _unabridged(repr(value), value)
    public = {name: item for name, item in _attributes(value).items() if not name.startswith("_")}
    if not public:
        raise TypeError(f"a {kind.__name__} has no public attributes and no __str__")
    return public


def _attributes(value: Any) -> dict[str, Any]:
    slots = [name for base in type(value).__mro__ for name in getattr(base, "__slots__", ())]
    return {
        name: getattr(value, name)
        for name in [*getattr(value, "__dict__", ()), *slots]
        if hasattr(value, name)
    }


def _unabridged(text: str, value: Any) -> str:
    """An object's own text, in which each attribute that it quotes in a shortened form is written out."""
    for item in _attributes(value).values() if _has_ellipsis(text) else ():
        for quoted in () if isinstance(item, str) else dict.fromkeys([repr(item), str(item)]):
            if _has_ellipsis(quoted) and quoted in text:
                text = text.replace(quoted, Flattener([]).text(item))
    return text


def _has_ellipsis(text: str) -> bool:
    return ".." in text or "…" in text


def _bytes_as_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"[{len(data):,} bytes of binary data, starting {data[:16].hex()}]"
