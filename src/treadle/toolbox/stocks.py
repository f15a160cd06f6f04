"""Share prices from Yahoo Finance, through yfinance: figures for the model, and a chart for the person."""

import os
import re
import tempfile
import threading
from typing import Any, Literal, get_args

from treadle import Retry, ToolOutput, tool
from treadle.folders import cache_folder
from treadle.toolbox.services import relocating
from treadle.toolbox.web_search import search_web

Period = Literal["5d", "1mo", "3mo", "6mo", "ytd", "1y", "2y", "5y", "10y", "max"]
Column = Literal["Open", "High", "Low", "Close", "Volume"]

_SERVER = "TREADLE_STOCKS_URL"
_one_at_a_time = threading.Lock()  # yfinance's settings are global, and matplotlib is not thread-safe.


@tool(read_only=True, recover_with=search_web)
def get_stock(ticker: str, period: Period = "1y", column: Column = "Close") -> ToolOutput:
    """Get a stock's price and chart by its ticker."""
    ticker = ticker.strip().removeprefix("$").upper()
    if not re.fullmatch(r"[A-Z0-9^][A-Z0-9.=&-]{0,19}", ticker):  # yfinance puts it in a URL as it is.
        raise _unknown(ticker)
    if column not in get_args(Column):  # A direct call is not checked, and this would pass for an outage.
        raise Retry(f"The column must be one of {', '.join(get_args(Column))}.")
    with _one_at_a_time:
        values, currency = _history(ticker, period, column)
        unit = "shares" if column == "Volume" else currency
        chart = _draw(values, f"{ticker} {column}, {period}", unit)
    first, last = values.iloc[0], values.iloc[-1]
    change = f" ({last / first - 1:+.1%} since)" if first > 0 else ""
    figures = (
        f"{ticker} {column.lower()}: {_figure(last)} {unit} on {values.index[-1]:%Y-%m-%d}. "
        f"It was {_figure(first)} on {values.index[0]:%Y-%m-%d}{change}. "
        f"Low {_figure(values.min())}, high {_figure(values.max())}. The user was given a chart."
    )
    return ToolOutput(figures, files=[chart])


def _history(ticker: str, period: str, column: str) -> tuple[Any, str]:
    """A series of values by date, and their currency."""
    import yfinance
    from yfinance import exceptions

    # By default, an unknown ticker and a network failure both give an empty table.
    hidden, yfinance.config.debug.hide_exceptions = yfinance.config.debug.hide_exceptions, False
    try:
        stock = yfinance.Ticker(ticker, session=_session())
        values = stock.history(period=period, auto_adjust=False)[column].dropna()
        currency = stock.history_metadata.get("currency") or ""
    except exceptions.YFRateLimitError:
        raise Retry("Yahoo Finance is limiting requests. Try again later.", recover=False) from None
    except exceptions.YFTickerMissingError as error:
        if "delisted" in str(error):
            raise _unknown(ticker) from None
        raise Retry(f"Yahoo Finance gave no prices: {error.rationale}") from None
    except (OSError, LookupError, ValueError, exceptions.YFException) as error:
        raise Retry(
            "Yahoo Finance could not be reached. The ticker may well be right.", recover=False
        ) from error
    finally:
        yfinance.config.debug.hide_exceptions = hidden
    if values.empty:
        raise Retry(f"{ticker} has no prices in that period.")
    return values, currency


def _unknown(ticker: str) -> Retry:
    return Retry(f"There is no stock with the ticker {ticker}.")


def _session() -> Any:
    if not os.environ.get(_SERVER):
        return None
    import yfinance
    from curl_cffi import Session

    # Another server's cookies and time zones must not end up in the cache that is kept for Yahoo's.
    yfinance.set_tz_cache_location(str(cache_folder("yfinance")))
    session: Any = Session()
    session.request = relocating(session.request, _SERVER)
    return session


def _figure(value: float) -> str:
    if value == int(value):
        return str(int(value))
    return f"{value:.2f}" if abs(value) >= 10 else f"{value:.5g}"


def _draw(values: Any, title: str, unit: str) -> str:
    from matplotlib.figure import Figure  # Unlike pyplot, this needs no display and keeps no state.

    figure = Figure(figsize=(8, 4.5))
    axes = figure.subplots()
    axes.plot(values.index.tz_localize(None), values.to_numpy(), marker="o" if len(values) < 10 else "")
    axes.set(title=title, ylabel=unit)
    axes.grid(alpha=0.3)
    figure.autofmt_xdate()
    prefix = re.sub(r"\W+", "-", title).strip("-") + "-"
    with tempfile.NamedTemporaryFile(
        dir=cache_folder("charts"), prefix=prefix, suffix=".png", delete=False
    ) as file:
        figure.savefig(file, format="png")
    return file.name
