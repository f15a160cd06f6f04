"""A function of the user's that is not a tool, such as a hook. It too may take a `Context`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from treadle.core.errors import UsageError
from treadle.tools.signature import Signature, Supply


class Callback:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._signature: Signature | None
        try:
            self._signature = Signature(function, getattr(function, "__name__", "callback"), for_schema=False)
        except UsageError:  # A built-in, such as `print`, may have none.
            self._signature = None
        self.context_needs = self._signature.context_needs if self._signature else []

    def check_takes(self, count: int, what: str) -> None:
        """Other libraries pass a context by position, so a parameter too many is most likely meant for it."""
        parameters = list(self._signature.open.values()) if self._signature else []
        for parameter in parameters[count:]:
            if parameter.default is parameter.empty:
                raise UsageError(
                    f"{what} is given nothing for {parameter.name!r}. "
                    f"To get the run's context there, annotate it: {parameter.name}: Context[YourType]."
                )

    def bind(self, supply: Supply, *arguments: object) -> Callable[[], Any]:
        if self._signature is None or not self._signature.is_supplied:
            return partial(self.function, *arguments)
        values = dict(zip(self._signature.open, arguments, strict=False))
        return self._signature.bind(self.function, values, supply)
