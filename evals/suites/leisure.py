"""Stand-in tools for a ferry line, a sports centre, a music player, a trattoria and a board game club."""

from datetime import date as _date
from typing import Literal

from records import fold, matches, pick

from treadle import tool
from treadle.toolbox import calculate as calculate

# Ferry line

_SAILINGS = {
    "HL1": ("Hirtshals", "Larvik", "08:15", "Nordlys", 46, 0),
    "HL2": ("Hirtshals", "Larvik", "12:45", "Havfruen", 58, 14),
    "HL3": ("Hirtshals", "Larvik", "22:15", "Skarven", 37, 31),
    "LH1": ("Larvik", "Hirtshals", "07:30", "Havfruen", 52, 9),
    "LH2": ("Larvik", "Hirtshals", "17:30", "Nordlys", 64, 22),
    "KO1": ("Kiel", "Oslo", "14:00", "Solveig", 129, 40),
    "OK1": ("Oslo", "Kiel", "15:00", "Ragnhild", 134, 6),
}
_VEHICLE_FARES = {"none": 0, "bicycle": 9, "car": 85}
_BOOKINGS = {
    "FB-7Q2K": ("Kiel", "Oslo", "2031-06-12", 2, "5124", 258, 258),
    "FB-3M8D": ("Oslo", "Kiel", "2031-06-19", 2, "7308", 268, 67),
    "FB-9T4X": ("Hirtshals", "Larvik", "2031-08-02", 3, None, 174, 174),
    "FB-5R6W": ("Larvik", "Hirtshals", "2031-08-16", 3, None, 156, 156),
}


@tool(read_only=True)
def search_sailings(origin: str, destination: str, date: str) -> list[dict]:
    """Find the ferry sailings between two ports on a day. Fares are one way, in euros.

    Args:
        origin: The port of departure.
        destination: The port of arrival.
        date: The day of departure, as YYYY-MM-DD.
    """
    day = _date.fromisoformat(date)
    return [
        {
            "sailing_id": f"{code}-{day:%y%m%d}",
            "departs": at,
            "ship": ship,
            "fare_per_passenger": fare,
            "fare_per_car": 85,
            "fare_per_bicycle": 9,
            "car_spaces_left": cars,
        }
        for code, (start, end, at, ship, fare, cars) in _SAILINGS.items()
        if matches(start, origin) and matches(end, destination)
    ]


@tool(read_only=True)
def list_bookings() -> list[dict]:
    """List the customer's upcoming ferry bookings."""
    return [{"reference": ref, "from": b[0], "to": b[1], "date": b[2]} for ref, b in _BOOKINGS.items()]


@tool(read_only=True)
def get_booking(reference: str) -> dict:
    """Get a booking's details, with its cabin and what cancelling it would refund.

    Args:
        reference: The booking reference.
    """
    fields = ("from", "to", "date", "passengers", "cabin", "paid_eur", "refund_if_cancelled_eur")
    return dict(zip(fields, pick(_BOOKINGS, reference, "booking"), strict=False))


def book_sailing(
    sailing_id: str, passengers: int, vehicle: Literal["none", "bicycle", "car"] = "none"
) -> dict:
    """Book a sailing and charge the card on file.

    Args:
        sailing_id: An id from search_sailings.
        passengers: How many people travel.
        vehicle: What they bring aboard.
    """
    code, _, day = sailing_id.partition("-")
    *_, at, ship, fare, cars = pick(_SAILINGS, code, "sailing")
    if len(day) != 6 or not day.isdigit():
        raise LookupError(f"No sailing {sailing_id!r} was found")
    if vehicle == "car" and not cars:
        raise ValueError("The car deck is full on this sailing")
    total = fare * passengers + _VEHICLE_FARES[vehicle]
    return {"reference": "FB-2N5V", "ship": ship, "departs": at, "charged_eur": total}


def cancel_booking(reference: str) -> dict:
    """Cancel a booking for good.

    Args:
        reference: The booking reference.
    """
    booking = pick(_BOOKINGS, reference, "booking")
    if fold(reference) == "fb-5r6w":
        raise PermissionError("Not cancelled: only the agency that sold it, Fjordtur, can cancel this one")
    return {"reference": reference, "status": "cancelled", "refund_eur": booking[-1]}


# Sports centre

_Day = Literal["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_CLASSES = {
    411: ("MON", "07:00", "Spinning", "Marek", 5),
    412: ("MON", "19:00", "Pilates", "Ingrid", 2),
    423: ("TUE", "07:30", "Yoga", "Priya", 8),
    424: ("TUE", "18:30", "Yoga", "Tomas", 4),
    435: ("WED", "19:00", "Boxing", "Delroy", 7),
    446: ("THU", "12:15", "Aquagym", "Ingrid", 11),
    447: ("THU", "20:00", "Zumba", "Yasmin", 1),
    458: ("FRI", "18:00", "Bouldering", "Odile", 6),
    469: ("SAT", "10:00", "Spinning", "Marek", 9),
}
_ENROLLED = (411, 469)


def _class(number):
    return {
        "classId": number,
        **dict(zip(("day", "time", "name", "coach", "spotsLeft"), _CLASSES[number], strict=False)),
    }


def getTimetable(day: _Day | None = None):
    """Returns the classes of the next seven days, optionally for one day only."""
    return [_class(number) for number, row in _CLASSES.items() if day in (None, row[0])]


def getMyAccount():
    """Returns the member's plan, prepaid credit, court prices and the classes they are signed up for."""
    return {
        "plan": "Flex",
        "creditEur": 73.5,
        "myClasses": [_class(number) for number in _ENROLLED],
        "courtPricePerHourEur": {"squash": 14, "badminton": 11, "padel": 26},
    }


def joinClass(classId: int):
    """Signs the member up for a class."""
    if classId not in _CLASSES:
        return {"error": "UNKNOWN_CLASS"}
    if classId == 458:
        return {"error": "INDUCTION_REQUIRED", "detail": "Take the safety induction at reception first."}
    if classId in _ENROLLED:
        return {"error": "ALREADY_JOINED"}
    return {"ok": True, "joined": _CLASSES[classId][2], "time": _CLASSES[classId][1]}


def leaveClass(classId: int):
    """Takes the member off a class."""
    if classId not in _ENROLLED:
        return {"error": "NOT_SIGNED_UP"}
    return {"ok": True, "left": _CLASSES[classId][2], "day": _CLASSES[classId][0]}


def reserveCourt(sport: Literal["squash", "badminton", "padel"], day: _Day, startHour: int, hours: int = 1):
    """Reserves a court within the next seven days (startHour is on the 24-hour clock)."""
    if startHour < 7 or startHour + hours > 23:
        return {"error": "CENTRE_CLOSED", "detail": "Open from 7 to 23."}
    return {"ok": True, "sport": sport, "day": day, "startHour": startHour, "hours": hours, "doorPin": "836"}


# Music player

_TRACKS = {
    "t17": ("Paper Lanterns", "Mira Voss", "Low Tide", 2019, 214),
    "t18": ("Paper Lanterns (Live)", "Mira Voss", "Live at the Boathouse", 2022, 287),
    "t23": ("Copper Sky", "The Alder Twins", "Foundry", 2016, 198),
    "t31": ("Marea Alta", "Duo Caliza", "Salitre", 2021, 243),
    "t44": ("Night Bus", "Okoro Quartet", "Terminus", 2008, 356),
    "t52": ("Glasshouse", "Juniper Kane", "Perennial", 2023, 181),
    "t60": ("Velvet Static", "Halogen Club", "Afterglow", 2014, 229),
}
_PLAYLISTS = {
    "p1": ("Running", ("t23", "t52")),
    "p2": ("Dinner", ("t31", "t44", "t17")),
    "p3": ("Roadtrip", ("t23", "t18")),
}


def _track(tid):
    title, artist, album, year, seconds = pick(_TRACKS, tid, "track")
    return f"{tid} | {title} | {artist} | {album} ({year}) | {seconds}s"


def np() -> str:
    """now playing + volume per zone"""
    return f"playing: {_track('t44')}\nvol: kitchen=35 lounge=62 office=10"


def trk_find(q: str) -> str:
    """search tracks by title/artist/album"""
    found = [_track(tid) for tid, row in _TRACKS.items() if matches(q, " ".join(row[:3]))]
    return "\n".join(found) or "0 hits"


def pl_ls() -> str:
    """list playlists w/ their ids and tracks"""
    return "\n".join(
        f"{plid} {name}\n" + "\n".join(f"  {_track(tid)}" for tid in tids)
        for plid, (name, tids) in _PLAYLISTS.items()
    )


def pl_add(plid: str, tid: str) -> str:
    """add track to playlist, e.g. plid=p9 tid=t99"""
    return f"ok: {pick(_TRACKS, tid, 'track id')[0]} -> {pick(_PLAYLISTS, plid, 'playlist id')[0]}"


def q_add(tid: str) -> str:
    """queue track to play next, e.g. tid=t99"""
    title = pick(_TRACKS, tid, "track id")[0]
    if fold(tid) == "t60":
        raise RuntimeError("E451 not queued, track is not licensed in your region")
    return f"ok: next up {title}"


def vol_set(zn: Literal["kitchen", "lounge", "office"], lvl: int) -> str:
    """set zone volume, 0-100"""
    if not 0 <= lvl <= 100:
        raise ValueError("lvl out of range")
    return f"ok: {zn}={lvl}"


# Trattoria

_PIATTI = {
    101: ("Pizza Margherita", "pizze", 8.5, ["glutine", "latte"]),
    102: ("Pizza Diavola", "pizze", 10.5, ["glutine", "latte"]),
    103: ("Pizza Marinara", "pizze", 7.0, ["glutine"]),
    201: ("Trofie al pesto", "primi", 12.0, ["glutine", "latte", "anacardi"]),
    202: ("Risotto ai porcini", "primi", 14.5, ["latte", "sedano"]),
    203: ("Lasagne", "primi", 13.0, ["glutine", "latte", "uova"]),
    301: ("Tiramisù", "dolci", 6.5, ["glutine", "latte", "uova"]),
    302: ("Panna cotta", "dolci", 5.5, ["latte"]),
}
_ORDINI = {
    "5512": {"stato": "in consegna", "fattorino": "Samir", "minuti_all_arrivo": 17},
    "5530": {"stato": "in preparazione", "fattorino": None, "minuti_all_arrivo": 55},
    "5547": {"stato": "ricevuto", "fattorino": None, "minuti_all_arrivo": 40},
}


@tool(read_only=True)
def leggi_menu(categoria: Literal["pizze", "primi", "dolci"] | None = None) -> dict:
    """Il menù della trattoria, con codici, prezzi in euro, allergeni e costo della consegna."""
    piatti = [
        {"codice": codice, "nome": nome, "prezzo": prezzo, "allergeni": allergeni}
        for codice, (nome, tipo, prezzo, allergeni) in _PIATTI.items()
        if categoria in (None, tipo)
    ]
    return {"piatti": piatti, "costo_consegna": 3.0}


@tool(read_only=True)
def stato_ordine(numero: int) -> dict:
    """A che punto è un ordine a domicilio."""
    return _ORDINI.get(str(numero), {"error": "ordine inesistente"})


def ordina_piatto(codice: int, quantita: int = 1, note: str = "") -> dict:
    """Ordina un piatto a domicilio, all'indirizzo salvato. Una chiamata per ogni piatto diverso.

    Il codice è quello del menù. Le note vanno in cucina, ad esempio "ben cotta".
    """
    if codice not in _PIATTI:
        return {"error": "codice non presente nel menù"}
    return {"ordine": 5561, "piatto": _PIATTI[codice][0], "quantita": quantita, "note": note}


def annulla_ordine(numero: int) -> dict:
    """Annulla un ordine a domicilio."""
    if str(numero) not in _ORDINI:
        return {"error": "ordine inesistente"}
    if numero == 5512:
        return {"error": "l'ordine è già partito e non si può annullare"}
    return {"ordine": numero, "stato": "annullato"}


def prenota_tavolo(data: str, ora: str, persone: int, nome: str) -> dict:
    """Prenota un tavolo a nome del cliente. Data come "2031-01-28", ora come "12:45"."""
    if data.endswith("-08-15"):
        return {"error": "prenotazione rifiutata: il 15 agosto siamo chiusi tutto il giorno"}
    return {"prenotazione": "TV-482", "data": data, "ora": ora, "persone": persone, "nome": nome}


# Board game club

_GAMES = {
    "BG-014": ("Harbour Barons", "strategy", 2, 4, 90, 2),
    "BG-015": ("Harbour Barons Junior", "family", 2, 4, 25, 1),
    "BG-027": ("Moth and Lantern", "cooperative", 1, 5, 45, 0),
    "BG-033": ("Quibble", "party", 4, 10, 20, 3),
    "BG-048": ("Tundra Express", "family", 2, 5, 60, 1),
    "BG-052": ("Saffron Road", "strategy", 2, 6, 110, 1),
    "BG-061": ("Clockwork Orchard", "family", 1, 4, 35, 0),
    "BG-070": ("Deep Signal", "cooperative", 2, 4, 75, 0),
}
_LOANS = {
    8801: ("Moth and Lantern", "2031-03-21", 0),
    8814: ("Clockwork Orchard", "2031-03-03", 7),
    8820: ("Deep Signal", "2031-03-14", 0),
}


def game_search(text: str = "", players: int | None = None) -> list[dict]:
    """Search the club's board games.

    Leave `text` empty for the whole collection, or give words of a title or a genre such as "party".
    `players` keeps only games for that many people.
    """
    return [
        {
            "game_code": code,
            "title": title,
            "genre": genre,
            "min_players": low,
            "max_players": high,
            "minutes": minutes,
            "copies_on_shelf": copies,
        }
        for code, (title, genre, low, high, minutes, copies) in _GAMES.items()
        if (not text or matches(text, f"{title} {genre}")) and (not players or low <= players <= high)
    ]


def game_reserve(game_code: str) -> str:
    """Put a copy aside for the member, or join the waiting list. Takes a code such as "BG-999"."""
    title, *_, copies = pick(_GAMES, game_code, "game code")
    return f"{title} is set aside in locker 19." if copies else f"Added to the waiting list for {title}."


def loan_list() -> dict:
    """The games that the member has borrowed, when they are due back, and the late fee."""
    loans = [{"loan_no": n, "title": t, "due": d, "days_late": late} for n, (t, d, late) in _LOANS.items()]
    return {"today": "2031-03-10", "loans": loans, "late_fee_eur_per_day": 0.8}


def loan_extend(loan_no: int, weeks: Literal[1, 2, 3] = 1) -> str:
    """Keep a borrowed game for longer."""
    title, due, _ = pick(_LOANS, loan_no, "loan")
    if loan_no == 8820:
        raise RuntimeError("Extension refused: another member is waiting for this game")
    return f"{title} is now due on {_date.fromordinal(_date.fromisoformat(due).toordinal() + 7 * weeks)}."


def play_log(title: str, winner: str, score: int | None = None) -> str:
    """Record a finished game, its winner and optionally the winning score on the club's leaderboard."""
    return f"Recorded: {winner} won {title}" + ("." if score is None else f" with {score} points.")
