"""Finds the tools that suit a request, when there are too many to offer them all."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from treadle.core.request import ToolSpec

_NAME_WEIGHT = 3


def _words(text: str) -> list[str]:
    """Split at underscores and humps too, and take off the commonest endings."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return [re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word) for word in words]


class Index:
    """Ranks by the words shared with a query; rare words, and those of a tool's name, count for most."""

    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self._size = len(specs)
        self._weights: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for spec in specs:
            for word in _words(" ".join([spec.description, *spec.parameters["properties"]])):
                self._weights[word][spec.name] = 1
            for word in _words(spec.name):
                self._weights[word][spec.name] = _NAME_WEIGHT

    def best(self, query: str, count: int) -> list[str]:
        scores: defaultdict[str, float] = defaultdict(float)
        for word in dict.fromkeys(_words(query[:2000] + " " + query[-2000:])):
            weights = self._weights.get(word, {})
            for name, weight in weights.items():
                scores[name] += weight * math.log(1 + self._size / len(weights))
        return [name for name, _ in Counter(scores).most_common(count)]
