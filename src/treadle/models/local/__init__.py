"""The embedded model: find or fetch the weights, and serve them from inside this process."""

from treadle.models.local.engine import Engine, start
from treadle.models.local.weights import DEFAULT_MODEL, find_weights

__all__ = ["DEFAULT_MODEL", "Engine", "find_weights", "start"]
