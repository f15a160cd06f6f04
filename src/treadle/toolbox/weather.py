"""The weather, from Open-Meteo, which is free for non-commercial use and asks for credit."""

from typing import Any

from treadle import Retry, tool
from treadle.toolbox.services import exchange, relocated

_PLACES = "https://geocoding-api.open-meteo.com/v1/search"
_FORECAST = "https://api.open-meteo.com/v1/forecast"
_SKIES = {
    range(1): "clear",
    range(1, 2): "mostly clear",
    range(2, 3): "partly cloudy",
    range(3, 4): "overcast",
    range(45, 49): "fog",
    range(51, 56): "drizzle",
    range(56, 58): "freezing drizzle",
    range(61, 66): "rain",
    range(66, 68): "freezing rain",
    range(71, 78): "snow",
    range(80, 83): "showers",
    range(85, 87): "snow showers",
    range(95, 100): "thunderstorms",
}


@tool(read_only=True)
def get_weather(city: str) -> str:
    """Get the weather in a city."""
    # A region, as in "Paris, Texas", filters the places only after they are cut to `count`.
    places = _ask(_PLACES, name=city.strip(), count=100 if "," in city else 1).get("results")
    if not places:
        raise Retry(f"No place called {city} was found. Check the spelling, or give only the city's name.")
    place = places[0]
    forecast = _ask(
        _FORECAST,
        latitude=place["latitude"],
        longitude=place["longitude"],
        current="temperature_2m,weather_code,wind_speed_10m",
        daily="weather_code,temperature_2m_min,temperature_2m_max",
        timezone="auto",
        forecast_days=2,
    )
    now, daily = forecast["current"], forecast["daily"]
    name = ", ".join(dict.fromkeys(place[key] for key in ("name", "admin1", "country") if place.get(key)))
    lines = [
        f"{name} now: {_degrees(now['temperature_2m'])}, {_sky(now['weather_code'])}, "
        f"wind {now['wind_speed_10m']} km/h."
    ]
    for at, day in enumerate(["Today", "Tomorrow"]):
        low, high = _degrees(daily["temperature_2m_min"][at]), _degrees(daily["temperature_2m_max"][at])
        lines.append(f"{day}: {_sky(daily['weather_code'][at])}, {low} to {high}.")
    return "\n".join([*lines, "Source: Open-Meteo.com"])


def _ask(url: str, **parameters: object) -> dict[str, Any]:
    status, body = exchange("Open-Meteo", "GET", relocated(url, "TREADLE_WEATHER_URL"), params=parameters)
    if status != 200 or not body:
        raise Retry(f"Open-Meteo failed (HTTP {status}): {body.get('reason', 'it sent no data')}")
    return body


def _degrees(celsius: float | None) -> str:
    return "unknown" if celsius is None else f"{celsius:g}°C ({round(celsius * 1.8 + 32)}°F)"


def _sky(code: int | None) -> str:
    return next((words for codes, words in _SKIES.items() if code in codes), "sky unknown")
