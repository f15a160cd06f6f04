"""The time."""

from datetime import datetime

from treadle import tool


@tool(read_only=True)
def get_current_time() -> str:
    """Get the current date, day and time."""
    now = datetime.now().astimezone()
    offset = f"{now:%z}"
    zone = f" (UTC{offset[:3]}:{offset[3:5]})" if now.utcoffset() else " UTC"
    return f"{now:%H:%M}{zone} on {now:%A, %B} {now.day}, {now.year}"
