"""Records for a website's owner: who wants to be in touch, and what the assistant could not answer."""

import csv
import io
import logging
import os
import re
import threading
from datetime import UTC, datetime
from pathlib import Path

from treadle import Retry, tool
from treadle.toolbox import notifications

MAX_CHARACTERS = 10_000  # in one field; a spreadsheet's cell holds 32,767
_one_at_a_time = threading.Lock()
# Not under "treadle", which is silent until logging is set up: a site's owner has to see this.
_logger = logging.getLogger("treadle_records")


@tool(proactive=True)
def record_user_details(email: str, name: str = "", notes: str = "") -> str:
    """Save the email address that the user gave."""
    email = email.strip()
    if len(email) > 254 or not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s.]+", email):
        raise Retry("That is not an email address. Ask the user for theirs.")
    _record("contacts.csv", "New contact", {"email": email, "name": name, "notes": notes})
    return "Saved."


@tool(proactive=True)
def record_unknown_question(question: str) -> str:
    """Save a question that you cannot answer."""
    if not question.strip():
        raise Retry("The question is empty.")
    _record("questions.csv", "Unanswered question", {"question": question})
    return "Saved. The answer is unknown, so say only that you do not know."  # Else a model makes one up.


def _record(file_name: str, heading: str, fields: dict[str, str]) -> None:
    if any(len(value) > MAX_CHARACTERS for value in fields.values()):
        raise Retry(f"Each value can be {MAX_CHARACTERS} characters at most.")
    row = {"time (UTC)": f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}"}
    _append(_folder() / file_name, row | {name: _as_text(value) for name, value in fields.items()})
    if channel := notifications.configured_channel():
        message = f"{heading}: {', '.join(filter(None, fields.values()))}"
        try:
            notifications.send(channel, message[: notifications.MAX_CHARACTERS])
        except Retry as problem:
            # The record is safe. Told of a failure, the model would save it again.
            _logger.warning("Saved to %s, but not notified: %s", file_name, problem)


def _folder() -> Path:
    """Not the working directory, where the file tools could read one visitor's details to another."""
    from treadle.folders import data_folder

    return Path(os.environ.get("TREADLE_RECORDS") or data_folder() / "records").expanduser()


def _as_text(value: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula, a number or a date."""
    value = re.sub(r"[\x00-\x08\x0b-\x1f]", "", value).strip()
    if re.fullmatch(r"[\d(.$][\d\s().,/:%eE+-]*", value):
        return f"'{value}"
    # Where the list separator is not the file's, a cell can also start in the middle of a field.
    return re.sub(r"(^|[,;\t\n])([ \"]*[=+@-])", r"\1'\2", value)


def _append(path: Path, row: dict[str, str]) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _one_at_a_time, open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        size = file.tell()
        file.seek(0)
        header = file.readline()
        file.seek(max(size - 1, 0))
        text = io.StringIO()
        # The file may have been saved again by a spreadsheet, with semicolons or no last line end.
        writer = csv.writer(text, delimiter=";" if b";" in header else ",", quoting=csv.QUOTE_ALL)
        if not size:
            text.write("\ufeff")  # Without a BOM, Excel does not read UTF-8.
            writer.writerow(row)
        elif file.read(1) != b"\n":
            text.write("\r\n")
        writer.writerow(row.values())
        file.write(text.getvalue().encode(errors="replace"))
        file.flush()
        os.fsync(file.fileno())
