"""Push notifications, through Pushover or ntfy, whichever the environment sets up."""

import math
import os
import threading
import time
from dataclasses import dataclass, field

from treadle import Retry, tool
from treadle.toolbox.services import exchange, relocated

MAX_CHARACTERS = 1_024  # Pushover's limit. At four bytes each, it is ntfy's too.


@dataclass(frozen=True)
class Channel:
    service: str
    url: str
    fields: tuple[tuple[str, str], ...] = field(repr=False)
    token: str | None = field(default=None, repr=False)


_one_at_a_time = threading.Lock()  # Pushover allows two connections.
_paused: dict[Channel, tuple[float, str]] = {}  # until when, and why


@tool
def notify(message: str) -> str:
    """Send the user a push notification."""
    channel = configured_channel()
    if channel is None:
        raise Retry(
            "Notifications are not set up. The user must set NTFY_TOPIC, or PUSHOVER_TOKEN and PUSHOVER_USER."
        )
    if not message.strip() or len(message) > MAX_CHARACTERS:
        raise Retry(f"The message must be 1 to {MAX_CHARACTERS} characters.")
    send(channel, message)
    return "Sent."


def configured_channel() -> Channel | None:
    setting = os.environ.get
    if (token := setting("PUSHOVER_TOKEN")) and (user := setting("PUSHOVER_USER")):
        url = relocated("https://api.pushover.net/1/messages.json", "PUSHOVER_URL")
        return Channel("Pushover", url, (("token", token), ("user", user)))
    if topic := setting("NTFY_TOPIC"):
        url = relocated("https://ntfy.sh/", "NTFY_URL")
        return Channel("ntfy", url, (("topic", topic),), setting("NTFY_TOKEN"))
    return None


def send(channel: Channel, message: str) -> None:
    with _one_at_a_time:
        until, problem = _paused.get(channel, (-math.inf, ""))
        if time.monotonic() < until:
            raise Retry(problem)
        status, body = exchange(
            channel.service,
            "POST",
            channel.url,
            json={**dict(channel.fields), "message": message},
            headers={"Authorization": f"Bearer {channel.token}"} if channel.token else {},
        )
        if status == 200 and (body.get("status") == 1 or body.get("event") == "message"):
            return
        reason = "; ".join(body.get("errors", [])) or body.get("error", "no reason given")
        problem = f"{channel.service} did not send it (HTTP {status}): {reason}. Do not try again."
        _paused[channel] = (time.monotonic() + _pause(status), problem)
        raise Retry(problem)


def _pause(status: int) -> float:
    """Seconds to leave a service alone. Pushover blocks those who repeat a request that it has rejected."""
    if status == 429:
        return 60
    return 3_600 if 400 <= status < 500 else 5
