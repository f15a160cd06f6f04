"""Who is to read a tool's result: a model, which is given a page, or a script, which needs all of it."""

from contextvars import ContextVar

IS_SCRIPT = ContextVar("is_script", default=False)


def in_script() -> bool:
    """In a tool, whether a script called it. It should then give all its data and no remarks, or fail."""
    return IS_SCRIPT.get()
