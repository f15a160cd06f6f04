"""The one loop, as flows: it asks core what to do, and a driver to do it."""
