import pytest

from treadle import Agent, Retry
from treadle.secrets import MASK
from treadle.testing import ScriptedModel, call
from treadle.toolbox import edit_file, write_file

CODE = "import os\n\n\ndef total(items):\n    amount = sum(item.price for item in items)\n    return amount\n"


def test_replace_all_keeps_every_other_byte(folder):
    (folder / "f").write_bytes(b"a x\r\nSHOP_KEY=made1up2key3\nx\n")
    assert edit_file("f", "x", "y\nz", replace_all=True) == "Edited f in 2 places."
    assert (folder / "f").read_bytes() == b"a y\r\nz\r\nSHOP_KEY=made1up2key3\ny\nz\n"
    with pytest.raises(Retry, match=r"lines 2 and 5.*replace_all"):
        edit_file("f", "z", "")


def test_replace_all_passes_over_the_words_of_a_mask(folder):
    (folder / "f").write_text("secret\nSHOP_KEY=made1up2key3\nsecret\n")
    edit_file("f", "secret", "open", replace_all=True)
    assert (folder / "f").read_text() == "open\nSHOP_KEY=made1up2key3\nopen\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_append_keeps_the_files_form(folder, encoding, end):
    old = f"é{end}SHOP_KEY=made1up2key3{end}"
    (folder / "f").write_bytes(old.encode(encoding))
    write_file("f", "ü\n", append=True)
    assert (folder / "f").read_bytes() == f"{old}ü{end}".encode(encoding)


def test_append_makes_a_new_file_and_spares_a_binary_one(folder):
    write_file("new", "a", append=True)
    assert (folder / "new").read_text() == "a"
    (folder / "binary").write_bytes(data := b"\x7fELF\0\0\0\1")
    with pytest.raises(Retry, match="binary"):
        write_file("binary", "a", append=True)
    assert (folder / "binary").read_bytes() == data


@pytest.mark.parametrize(
    ("old_text", "first", "last"),
    [
        ("def total(items):\n\tamount = sum(i.price for i in items)\n\treturn amount", 4, 6),
        ("amount = sum(item.cost for item in items)", 5, 5),
        ("def totl(items):\n  amount = sum(item.cost for item in items)", 4, 5),
    ],
)
def test_a_miss_shows_the_nearest_text(folder, old_text, first, last):
    (folder / "f").write_text(CODE)
    with pytest.raises(Retry) as miss:
        edit_file("f", old_text, "")
    assert str(miss.value).endswith(f"line {first}:\n" + "\n".join(CODE.split("\n")[first - 1 : last]))


def test_a_miss_shows_no_secret_and_nothing_unlike_it(folder):
    (folder / "f").write_text("SHOP_KEY=made1up2key3\n")
    with pytest.raises(Retry) as miss:
        edit_file("f", "SHOP_KEY=other", "")
    assert str(miss.value).endswith(f"\nSHOP_KEY={MASK}")
    with pytest.raises(Retry, match="Read the file"):
        edit_file("f", "1 + 1", "")


def test_a_miss_shows_nothing_of_a_file_that_takes_approval_to_read(folder):
    (folder / ".env").write_text("DOOR=open sesame\n")
    agent = Agent(
        ScriptedModel([call("edit_file", path=".env", old_text="DOOR=x sesame", new_text="")]),
        tools=[edit_file],
    )
    assert agent.run("Go.").stop_reason == "approval"


def test_nobody_is_asked_about_an_edit_that_cannot_work(driver, folder):
    (folder / "f").write_text(CODE)
    calls = [
        call("edit_file", path="f", old_text="missing", new_text=""),
        call("write_file", path="../outside", content=""),
    ]
    result = driver.run(Agent(ScriptedModel([calls, "Sorry."]), tools=[edit_file, write_file]), "Go.")
    assert result.ok and all(each.error for each in result.calls)


def test_an_edit_that_needs_an_earlier_write_is_asked_about_in_its_turn(folder):
    calls = [
        call("write_file", path="f", content="a"),
        call("edit_file", path="f", old_text="a", new_text="b"),
    ]
    chat = Agent(ScriptedModel([calls, "Done."]), tools=[edit_file, write_file]).chat()
    [write] = chat.run("Go.").pending
    chat.approve(write)
    [edit] = chat.resume().pending
    assert (folder / "f").read_text() == "a"
    chat.approve(edit)
    assert chat.resume().ok and (folder / "f").read_text() == "b"
