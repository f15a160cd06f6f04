"""Loopback stand-ins for the services behind the ready tools. The real ddgs and yfinance talk to them.

    with Services() as services:
        os.environ.update(services.environment)

They follow each service's documentation, or for DuckDuckGo and Yahoo, the library that reads it.
"""

import json
import re
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

PUSHOVER_TOKEN, PUSHOVER_USER = "a" * 30, "u" * 30
LAST_TRADE = datetime(2026, 12, 31, 14, 30, tzinfo=UTC)
PRICES = {"META": (500.0, 612.5), "AAPL": (250.0, 200.0), "^GSPC": (5000.0, 6000.0)}  # first and last
RANGES = {"1d": 1, "5d": 5, "1mo": 21, "3mo": 63, "6mo": 126, "ytd": 250, "1y": 250, "2y": 500, "5y": 1250}
PLACES = [
    {"name": "Tokyo", "admin1": "Tokyo", "country": "Japan", "latitude": 35.69, "longitude": 139.69},
    {"name": "Paris", "admin1": "Île-de-France", "country": "France", "latitude": 48.85, "longitude": 2.35},
    {"name": "Paris", "admin1": "Texas", "country": "United States", "latitude": 33.66, "longitude": -95.56},
]
ARTICLES = [
    (
        "Meta Platforms, Inc. (META) Stock Price",
        "https://finance.example/quote/META",
        "Facebook's owner, Meta Platforms, changed its stock ticker from FB to META in June 2022.",
    ),
    ("How a treadle works", "https://crafts.example/treadle", "A pedal keeps the wheel turning."),
]


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Server:
    """Calls `answer(request)` for (status, body) or (status, body, headers); None drops the connection.

    A body is text, bytes, a dict to send as JSON, or an iterator of bytes to stream.
    """

    def __init__(self, answer, tls=None):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(
                    self.command, unquote(url.path), dict(parse_qsl(url.query)), self.headers, body
                )
                requests.append(request)
                if response := answer(request):
                    self.reply(*response)

            do_POST = do_GET

            def reply(self, status, body, headers=None):
                kind = "application/json" if isinstance(body, dict) else "text/html; charset=utf-8"
                body = json.dumps(body) if isinstance(body, dict) else body
                body = body.encode() if isinstance(body, str) else body
                self.send_response(status)
                for name, value in {"Content-Type": kind, **(headers or {})}.items():
                    self.send_header(name, value)
                self.end_headers()
                try:
                    self.wfile.writelines([body] if isinstance(body, bytes) else body)
                except ConnectionError:
                    return  # The client has had enough.

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


class Services(Server):
    """DuckDuckGo, Yahoo Finance, Open-Meteo, Pushover and ntfy, on one port.

    `articles` is what can be found, `notifications` is what was delivered, and `outage`, if set, is a
    function that answers every request instead.
    """

    def __init__(self):
        super().__init__(lambda request: (self.outage or self._route)(request))
        self.articles = list(ARTICLES)
        self.notifications = []
        self.outage = None
        names = [
            "TREADLE_SEARCH_URL",
            "TREADLE_STOCKS_URL",
            "TREADLE_WEATHER_URL",
            "PUSHOVER_URL",
            "NTFY_URL",
        ]
        self.environment = dict.fromkeys(names, self.url) | {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}

    def _route(self, request):
        if request.path.startswith("/v8/finance/chart/"):
            return _chart(request)
        routes = {
            ("GET", "/"): lambda _: (200, '<script>vqd="4-1234"</script>'),
            ("GET", "/html/"): self._text_search,
            ("GET", "/news.js"): self._news_search,
            ("GET", "/v1/test/getcrumb"): lambda _: (200, "crumb"),
            ("GET", "/v7/finance/quote"): lambda _: (200, {"quoteResponse": {"result": [], "error": None}}),
            ("GET", "/v1/search"): _geocode,
            ("GET", "/v1/forecast"): _forecast,
            ("POST", "/1/messages.json"): self._pushover,
            ("POST", "/"): self._ntfy,
        }
        return routes.get((request.method, request.path), lambda _: (404, "<html>Not found</html>"))(request)

    def _found(self, request):
        wanted = set(re.findall(r"\w{2,}", request.query["q"].lower()))
        return [item for item in self.articles if wanted & set(re.findall(r"\w+", " ".join(item).lower()))]

    def _text_search(self, request):
        results = [
            f'<div class="body"><h2>{escape(title)}</h2><a href="{escape(url)}">{escape(body)}</a></div>'
            for title, url, body in self._found(request)
        ]
        return 200, f"<html><body>{''.join(results)}</body></html>"

    def _news_search(self, request):
        if request.query.get("vqd") != "4-1234":
            return 403, "Forbidden"
        common = {"date": int(LAST_TRADE.timestamp()), "source": "The Wire", "image": ""}
        found = self._found(request)
        return 200, {"results": [{"title": t, "url": u, "excerpt": b, **common} for t, u, b in found]}

    def _pushover(self, request):
        fields = json.loads(request.body)
        checks = {
            "application token is invalid": fields.get("token") == PUSHOVER_TOKEN,
            "user identifier is invalid": fields.get("user") == PUSHOVER_USER,
            "message must be 1 to 1024 characters": 0 < len(fields.get("message", "")) <= 1024,
        }
        if errors := [error for error, passed in checks.items() if not passed]:
            return 400, {"status": 0, "errors": errors, "request": "1"}
        self.notifications.append(fields["message"])
        return 200, {"status": 1, "request": "1"}

    def _ntfy(self, request):
        fields = json.loads(request.body)
        if not re.fullmatch(r"[-_A-Za-z0-9]{1,64}", fields.get("topic", "")):
            return 400, {"code": 40009, "http": 400, "error": "invalid request: topic invalid"}
        if fields["topic"] == "private" and request.headers.get("Authorization") != "Bearer tk_right":
            return 403, {"code": 40301, "http": 403, "error": "forbidden"}
        self.notifications.append(fields["message"])
        return 200, {"id": "1", "time": 1, "event": "message", **fields}


def _chart(request):
    ticker = request.path.rpartition("/")[2]
    if ticker not in PRICES:
        error = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
        return 404, {"chart": {"result": None, "error": error}}
    count = RANGES.get(request.query.get("range"), 2500)
    days = (LAST_TRADE - timedelta(days=back) for back in range(count * 2 + 4))
    times = sorted([int(day.timestamp()) for day in days if day.weekday() < 5][:count])
    first, last = PRICES[ticker]
    close = [last - (last - first) * back / max(count - 1, 1) for back in reversed(range(count))]
    session = {"timezone": "EST", "gmtoffset": -18000, "start": times[-1], "end": times[-1] + 23400}
    meta = {
        "symbol": ticker,
        "currency": "USD",
        "instrumentType": "EQUITY",
        "exchangeTimezoneName": "America/New_York",
        "gmtoffset": -18000,
        "regularMarketTime": times[-1],
        "priceHint": 2,
        "currentTradingPeriod": dict.fromkeys(["pre", "regular", "post"], session),
        "dataGranularity": "1d",
        "validRanges": [*RANGES, "10y", "max"],
    }
    shifts = {"open": -1, "high": 2, "low": -2, "close": 0}
    quote = {name: [price + shift for price in close] for name, shift in shifts.items()}
    indicators = {
        "quote": [{**quote, "volume": [12_000_000] * count}],
        "adjclose": [{"adjclose": [price * 0.99 for price in close]}],
    }
    return 200, {
        "chart": {"result": [{"meta": meta, "timestamp": times, "indicators": indicators}], "error": None}
    }


def _geocode(request):
    name, _, region = (part.strip().lower() for part in request.query.get("name", "").partition(","))
    named = [place for place in PLACES if place["name"].lower() == name][
        : int(request.query.get("count", 10))
    ]
    found = [place for place in named if region in ("", place["admin1"].lower(), place["country"].lower())]
    return 200, {"generationtime_ms": 0.5} | ({"results": found} if found else {})


def _forecast(request):
    known = {
        "current": {"temperature_2m": 18.5, "weather_code": 2, "wind_speed_10m": 11.2},
        "daily": {
            "weather_code": [3, 63],
            "temperature_2m_min": [12.0, -0.5],
            "temperature_2m_max": [20.0, 9.0],
        },
    }
    try:
        float(request.query["latitude"]), float(request.query["longitude"])
        return 200, {
            part: {name: values[name] for name in request.query[part].split(",")}
            for part, values in known.items()
        }
    except (KeyError, ValueError) as error:
        return 400, {"error": True, "reason": f"Invalid value {error}"}
