"""Stand-in tools for six more everyday domains. They keep no state, so cases can run in any order."""

import re
from typing import Literal

from treadle import tool, toolbox


def _terms(text):
    found = {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())}
    return found - {"the", "and", "with", "for"}


def _about(query, text):
    return bool(_terms(query) & _terms(text))


def _row(table, key, what):
    for name, value in table.items():
        if name.lower() == key.strip().lower():
            return value
    raise LookupError(f"Unknown {what}: {key}")


def _named(table, query, what):
    for name, value in table.items():
        if _about(query, name):
            return value
    raise LookupError(f"No {what} found for {query!r}")


@tool(read_only=True)
def calculator(expression: str) -> float:
    """Work out an arithmetic expression."""
    return toolbox.calculate(expression)


# A gym

_CLASSES = {
    "cls-418": {"name": "Pilates", "when": "Monday 07:45", "coach": "Ingrith"},
    "cls-263": {"name": "Boxing", "when": "Wednesday 08:20", "coach": "Dashiell"},
    "cls-957": {"name": "Spin", "when": "Saturday 10:50", "coach": "Perpetua"},
}
_SIGNUPS = {"su-71": "Aqua fit, Tuesday 09:10", "su-36": "Rowing, Friday 06:55"}


@tool(read_only=True)
def timetable() -> list[dict]:
    """List this week's gym classes."""
    return [{"class_id": class_id, **details} for class_id, details in _CLASSES.items()]


@tool(read_only=True)
def my_signups() -> list[dict]:
    """List the classes the member has signed up for."""
    return [{"signup_id": signup_id, "class": text} for signup_id, text in _SIGNUPS.items()]


@tool(read_only=True)
def membership() -> dict:
    """Get the member's plan, monthly fee and locker number."""
    return {"plan": "Off-peak", "monthly_fee": 37.85, "locker": 286}


def join_class(class_id: str) -> str:
    """Sign the member up for a class."""
    name = _row(_CLASSES, class_id, "class id")["name"]
    if name == "Spin":
        raise RuntimeError("This class is full")
    return f"Signed up for {name}. Go to the Larch studio."


def withdraw(signup_id: str) -> str:
    """Give up a place in a class."""
    return f"Withdrawn from {_row(_SIGNUPS, signup_id, 'signup id')}"


# A teacher's register

_PUPILS = {
    "st_204": {"name": "Elowen", "form": "8K"},
    "st_719": {"name": "Caspian", "form": "9R"},
    "st_553": {"name": "Zinnia", "form": "7M"},
}
_MARKS = {
    "st_204": {"maths": 83, "history": 67},
    "st_719": {"maths": 58, "history": 91},
    "st_553": {"maths": 74, "history": 79},
}


@tool(read_only=True)
def pupil_by_name(name: str) -> dict:
    """Find a pupil's id and form."""
    pupils = {pupil["name"]: {"pupil_id": pupil_id, **pupil} for pupil_id, pupil in _PUPILS.items()}
    return _named(pupils, name, "pupil")


@tool(read_only=True)
def report_card(pupil_id: str) -> dict:
    """Get a pupil's marks in each subject."""
    return _row(_MARKS, pupil_id, "pupil id")


@tool(read_only=True)
def homework_due(subject: str) -> str:
    """Say what homework is set in a subject."""
    homework = {"maths mathematics": "Fractions worksheet, due Thursday", "history": "Essay on the Vikings"}
    return _named(homework, subject, "homework")


def mark_absent(pupil_id: str) -> str:
    """Record a pupil as absent today."""
    return f"{_row(_PUPILS, pupil_id, 'pupil id')['name']} is marked absent"


def award_merits(pupil_id: str, points: int) -> dict:
    """Give a pupil merit points."""
    return {"pupil": _row(_PUPILS, pupil_id, "pupil id")["name"], "new_total": 42 + points}


# A photo collection

_PHOTOS = {
    "IMG_6204": {"caption": "Lighthouse at dusk", "taken": "17 September", "place": "Whitby"},
    "IMG_1187": {"caption": "Puppy asleep", "taken": "26 February", "place": "Ludlow"},
    "IMG_3952": {"caption": "Blurry receipt", "taken": "14 June", "place": "Derby"},
    "IMG_7730": {"caption": "Snowman", "taken": "21 December", "place": "Kendal"},
}


def _photo(photo_id):
    return _row(_PHOTOS, photo_id, "photo")


@tool(read_only=True)
def photos_matching(text: str) -> list[dict]:
    """Search photos by what they show."""
    return [
        {"photo_id": photo_id, "caption": photo["caption"]}
        for photo_id, photo in _PHOTOS.items()
        if _about(text, photo["caption"])
    ]


@tool(read_only=True)
def exif(photo_id: str) -> dict:
    """Get when and where a photo was taken."""
    if photo_id.strip().upper() == "IMG_0099":
        raise OSError("The photo is corrupted and its metadata cannot be read")
    return _photo(photo_id)


@tool(read_only=True)
def storage_left() -> str:
    """Say how much photo storage is free."""
    return "38.6 GB free"


def favourite(photo_id: str) -> str:
    """Star a photo as a favourite."""
    return f"Starred {_photo(photo_id)['caption']!r}"


def share_photo(photo_id: str, email: str) -> dict:
    """Share a photo with an email address."""
    if "@" not in email:
        raise ValueError(f"{email!r} is not an email address")
    return {"shared": _photo(photo_id)["caption"], "with": email, "link_expires_in_days": 28}


def erase_photo(photo_id: str) -> str:
    """Erase a photo for good."""
    return f"Erased {_photo(photo_id)['caption']!r}"


# An allotment

_BEDS = {
    "tomatoes tomato": {"crop": "tomatoes", "valve": "V-38", "moisture_percent": 23},
    "courgettes": {"crop": "courgettes", "valve": "V-64", "moisture_percent": 47},
    "strawberries strawberry": {"crop": "strawberries", "valve": "V-91", "moisture_percent": 61},
}


def bed_info(crop: str) -> dict:
    """Get the soil moisture and the water valve of a crop's bed."""
    return _named(_BEDS, crop, "bed")


def sowing_guide(plant: str) -> str:
    """Say in which month to sow a plant."""
    return _named({"parsnips": "Sow in April", "garlic": "Plant in November"}, plant, "guide")


def irrigate(valve: str, minutes: int) -> str:
    """Open a water valve for some minutes."""
    crop = _row({bed["valve"]: bed["crop"] for bed in _BEDS.values()}, valve, "valve")
    return f"Watering the {crop} for {minutes} minutes"


def greenhouse_vent(position: Literal["open", "closed"]) -> str:
    """Open or close the greenhouse vent."""
    return f"The vent is {position}"


def start_mower() -> str:
    """Send the robot mower out."""
    return "ERROR: blade jammed, the mower did not start"


def log_harvest(crop: str, kilos: float) -> dict:
    """Record a harvest in the garden log."""
    return {"entry": 317, "crop": crop, "kilos": kilos}


# A car and its parking

_CAR_PARKS = {
    "Tannery": {"name": "Tannery", "zone_code": "Z4417", "hourly_rate": 2.85},
    "Quayside": {"name": "Quayside", "zone_code": "Z9052", "hourly_rate": 3.65},
}


def dashboard() -> dict:
    """Read the car's remaining range and odometer."""
    return {"range_km": 243, "odometer_km": 48716}


def car_park(name: str) -> dict:
    """Look up a car park's zone code and hourly rate."""
    return _named(_CAR_PARKS, name, "car park")


def start_parking(zone_code: str, hours: int) -> dict:
    """Pay for parking in a zone."""
    park = _row({park["zone_code"]: park for park in _CAR_PARKS.values()}, zone_code, "zone code")
    return {"parked_at": park["name"], "hours": hours, "receipt": "PK8351"}


def doors(action: Literal["lock", "unlock"]) -> str:
    """Lock or unlock the car."""
    return f"Doors {action}ed"


def honk() -> str:
    """Sound the horn."""
    return "Honked"


def begin_charging() -> str:
    """Start charging the car's battery."""
    raise RuntimeError("The charging cable is not plugged in")


# A post room

_PARCELS = {
    "PX40917": "Held at the Swindon depot",
    "PX22865": "Out for delivery in Carlisle",
    "PX73048": "Delivered and signed for by Leofric",
}


def track(parcel_number: str) -> str:
    """Say where a parcel is."""
    return _row(_PARCELS, parcel_number, "parcel number")


def expected_parcels() -> list[dict]:
    """List the parcels on their way to the user, with their contents."""
    return [
        {"parcel_number": "PX40917", "contents": "walking boots"},
        {"parcel_number": "PX22865", "contents": "telescope"},
    ]


def postage(country: str) -> dict:
    """Get the price of posting one small parcel to a country."""
    return {"price": _named({"Canada": 14.35, "Norway": 9.65}, country, "postage rate")}


def reschedule(parcel_number: str, day: str) -> str:
    """Change the day on which a parcel is delivered."""
    track(parcel_number)
    if "sun" in day.lower():
        raise ValueError("There are no deliveries on Sundays")
    return f"{parcel_number} will be delivered on {day}"


def request_pickup(day: str) -> dict:
    """Have a courier collect an outgoing parcel."""
    return {"pickup": day, "reference": "CU6629"}
