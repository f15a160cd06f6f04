"""The local model: find or fetch the weights, and serve them to this process alone."""

from treadle.local.engine import Engine, start
from treadle.local.weights import DEFAULT_MODEL, find_weights

__all__ = ["DEFAULT_MODEL", "Engine", "find_weights", "start"]
