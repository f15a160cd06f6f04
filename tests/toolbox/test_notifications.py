import csv
from concurrent.futures import ThreadPoolExecutor

import pytest
from toolbox.stand_ins import PUSHOVER_TOKEN, PUSHOVER_USER

from treadle import Retry
from treadle.toolbox import notify, record_unknown_question, record_user_details

PUSHOVER = {"PUSHOVER_TOKEN": PUSHOVER_TOKEN, "PUSHOVER_USER": PUSHOVER_USER}


@pytest.fixture(autouse=True)
def set_up(services, monkeypatch):
    for name in [*PUSHOVER, "NTFY_TOPIC", "NTFY_TOKEN"]:
        monkeypatch.delenv(name, raising=False)
    return lambda settings: [monkeypatch.setenv(*setting) for setting in settings.items()]


@pytest.fixture
def records(tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_RECORDS", str(tmp_path / "records"))
    return tmp_path / "records"


def rows(path, **dialect):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [row[1:] for row in csv.reader(file, **dialect)]


@pytest.mark.parametrize(
    "settings", [PUSHOVER, {"NTFY_TOPIC": "alerts"}, {"NTFY_TOPIC": "private", "NTFY_TOKEN": "tk_right"}]
)
def test_a_notification_arrives_as_written(services, set_up, settings):
    set_up(settings)
    assert notify("Größe\r\nX-Header: 日本 & 😀") == "Sent."
    assert services.notifications == ["Größe\r\nX-Header: 日本 & 😀"]


def test_without_a_service_it_says_what_to_set():
    with pytest.raises(Retry, match="NTFY_TOPIC"):
        notify("Hello")


@pytest.mark.parametrize("message", [" ", "x" * 1025], ids=["blank", "long"])
def test_a_message_that_would_be_rejected_is_not_sent(services, set_up, message):
    set_up(PUSHOVER)
    with pytest.raises(Retry, match="1 to 1024"):
        notify(message)
    assert services.requests == []


@pytest.mark.parametrize(
    ("settings", "outage", "message"),
    [
        (PUSHOVER | {"PUSHOVER_TOKEN": "wrong"}, None, "application token is invalid"),
        (PUSHOVER, lambda request: (429, {"status": 0, "errors": ["over quota"]}), "over quota"),
        ({"NTFY_TOPIC": "private"}, None, "403.*forbidden"),
    ],
)
def test_a_rejected_request_is_not_repeated(services, set_up, settings, outage, message):
    set_up(settings)
    services.outage = outage
    for _ in range(2):
        with pytest.raises(Retry, match=message):
            notify("Hello")
    assert len(services.requests) == 1


@pytest.mark.parametrize("answer", [(502, "Bad gateway"), (200, "<html>Log in to the Wi-Fi</html>")])
def test_only_the_services_own_word_counts_as_sent(services, set_up, answer):
    set_up(PUSHOVER)
    services.outage = lambda request: answer
    with pytest.raises(Retry, match="did not send it"):
        notify("Hello")


def test_records_are_saved_privately_and_notified(services, set_up, records):
    record_user_details("zoe@a.example", "Zoë", 'Said "hi",\nthen left')
    set_up(PUSHOVER)
    record_user_details(" al@a.example ")
    record_unknown_question("Why? " * 400)
    assert rows(records / "contacts.csv") == [
        ["email", "name", "notes"],
        ["zoe@a.example", "Zoë", 'Said "hi",\nthen left'],
        ["al@a.example", "", ""],
    ]
    assert rows(records / "questions.csv")[1] == [("Why? " * 400).strip()]
    assert services.notifications == [
        "New contact: al@a.example",
        ("Unanswered question: " + "Why? " * 400)[:1024],
    ]
    assert (records / "contacts.csv").stat().st_mode & 0o077 == 0


def test_a_failed_notification_loses_no_record(set_up, records, caplog):
    set_up({"NTFY_TOPIC": "private"})
    assert record_unknown_question("Why?").startswith("Saved.")
    assert rows(records / "questions.csv") == [["question"], ["Why?"]]
    assert "not notified" in caplog.text


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t\r @SUM(A1)", "'@SUM(A1)"),
        ("+44 20 7946 0000", "'+44 20 7946 0000"),
        ("-2", "'-2"),
        ("a;=1+1", "a;'=1+1"),
        ("007", "'007"),
        ("1/2", "'1/2"),
        ("2 + 2 = what?", "2 + 2 = what?"),
    ],
)
def test_a_spreadsheet_shows_a_record_as_text(records, value, cell):
    record_unknown_question(value)
    assert rows(records / "questions.csv")[1] == [cell]


def test_a_file_that_a_spreadsheet_saved_again_is_continued(records):
    records.mkdir()
    (records / "questions.csv").write_text("time;question\r\nnoon;Who?")
    record_unknown_question("Why?")
    assert rows(records / "questions.csv", delimiter=";") == [["question"], ["Who?"], ["Why?"]]


def test_records_made_at_once_stay_whole(records):
    questions = [f"Question {number}" + "?" * 9000 for number in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record_unknown_question, questions))
    assert sorted(rows(records / "questions.csv")[1:]) == sorted([question] for question in questions)


@pytest.mark.parametrize("email", ["", "not provided", "a@b", "a@b.example c@d.example"])
def test_a_contact_needs_an_email_address(records, email):
    with pytest.raises(Retry, match="Ask the user"):
        record_user_details(email)
    assert not records.exists()
