"""The I/O that a flow can ask a driver for.

A flow is a generator. It yields an effect, and the driver sends back the outcome or throws in the
error; it yields an event, and the driver hands that to the consumer. So a rule is written once and
runs under threads and asyncio alike. A flow can be closed at any yield, and so never yields in
`finally`: the driver owns the connection and the jobs, and cleans them up.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")
Flow = Generator[Any, Any, T]


class Send(NamedTuple):
    """Make an HTTP request, closing the response before it. Gives a `Head`, or raises `TransportError`."""

    url: str
    headers: Mapping[str, str]
    body: bytes | None  # POST, or GET if None
    stall: float  # seconds of silence that count as a dead connection
    socket: str | None = None  # the path of a Unix socket to connect through
    client: httpx2.Client | httpx2.AsyncClient | None = None  # the user's own, in place of our pool


class Head(NamedTuple):
    status: int
    headers: Mapping[str, str]  # names in any case


class Read(NamedTuple):
    """Gives the response's next bytes, b"" at its end, or raises `TransportError`."""

    stall: float | None = None  # for this read, if it is to be less than the request's


class Release:
    """The reply is whole: keep the connection for the next request if the response ends promptly."""


READ, RELEASE = Read(), Release()


class Invoke(NamedTuple):
    """Call a blocking or async function. Gives its value, or raises what it raised."""

    function: Callable[[], Any]


class Spawnable(Protocol):
    """What a driver needs of a job."""

    wake: Callable[[], object] | None

    @property
    def done(self) -> bool: ...

    def start(self, loop: Callable[[], Any], in_place: bool) -> None: ...


class Spawn(NamedTuple):
    """Start a job."""

    job: Spawnable
    in_place: bool = False  # nothing else is waiting, so it may run on the caller's thread


class Wait(NamedTuple):
    """Wait until one of the jobs is done or the time is up. With no jobs, sleep."""

    jobs: Sequence[Spawnable]
    seconds: float | None = None


class TransportError(Exception):
    """The request got no whole response."""

    def __init__(self, how: Literal["unreachable", "stalled", "dropped"], detail: str) -> None:
        super().__init__(detail)
        self.how = how
