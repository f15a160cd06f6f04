"""The command's own secrets stay with it, and it can run without leaving a record."""

import os
import subprocess
import sys

import pytest
from fakes.provider import use

from treadle.cli.config import config_path
from treadle.folders import data_folder
from treadle.store import open_store


def saved():
    return b"".join(file.read_bytes() for file in data_folder().glob("chats.db*"))


@pytest.mark.parametrize("password", ["c0rrect-h0rse", "$a,b", "tiger"], ids=["long", "odd", "a word"])
def test_no_secret_of_the_commands_reaches_the_shell_the_model_or_the_store(
    spawn, provider, monkeypatch, workspace, password
):
    config_path().parent.mkdir(parents=True)
    config_path().write_text('model = "ollama:other"\nkey_from = "UNUSED"')
    keys = {"MINE": "plain-0ld-value", "UNUSED": "an0ther-plain-0ne"}
    for name, value in (keys | {"TREADLE_DATABASE": f"postgresql://me:{password}@127.0.0.1/db"}).items():
        monkeypatch.setenv(name, value)
    (workspace / "notes").write_text(" ".join(keys.values()))
    provider.script(use("run_shell", command="env | tee seen | grep -c PATH; cat notes"), "Done.")
    address = provider.base_url.replace("://", f"://me:{password}@")
    options = ["-m", "chat:fake", "--base-url", address, "--key-from", "MINE", "-t", "shell", "--yes"]
    shown = spawn(*options, "Go").communicate("")
    assert shown[0] == "Done.\n"
    everything = [*shown, (workspace / "seen").read_text(), *provider.requests[-1].results, repr(saved())]
    assert [secret for secret in (password, *keys.values()) if secret in "".join(everything)] == []


def test_a_chat_whose_address_had_a_password_needs_it_again(treadle, provider, monkeypatch):
    provider.default = "Ok."
    monkeypatch.setenv("MINE", "plain-0ld-value")
    address = provider.base_url.replace("://", "://me:c0rrect-h0rse@")
    treadle("-m", "chat:fake", "--base-url", address, "--key-from", "MINE", "One")
    assert "Give --base-url again" in treadle("-c", "Two").err
    assert treadle("-c", "--base-url", address, "Two").code == 0
    config_path().parent.mkdir(parents=True)
    config_path().write_text(f'base_url = "{address}"')
    assert treadle("-c", "Three").code == 0
    assert len({seen.headers["authorization"] for seen in provider.requests}) == 1
    assert open_store().chats()[0].settings["key_from"] == "MINE"


def test_no_save_leaves_no_record(treadle, model, provider):
    provider.default = "Ok."
    assert treadle(*model, "--no-save", "-i", stdin=b"One\n/retry\n/new\nTwo\n") == (
        0,
        "Ok.\n" * 3,
        "Started a new chat.\n",
    )
    assert not data_folder().exists() or not os.listdir(data_folder())
    treadle(*model, "--chat", "kept", "Saved")
    before = open_store().read("kept")
    assert treadle("-c", "--no-save", "Aside").code == 0
    assert [turn.text for turn in provider.requests[-1].turns] == ["Saved", "Ok.", "Aside"]
    assert open_store().read("kept") == before


def test_a_saved_call_is_never_run_off_the_record(treadle, model, provider, workspace):
    provider.default = use("run_shell", command="touch x")
    assert treadle(*model, "-t", "shell", "Go").code == 3
    assert "cannot go on unsaved" in treadle("-c", "--no-save", "--approve", "call_1").err
    code, _, err = treadle(*model, "-t", "shell", "--no-save", "Go")
    assert (code, "--approve" in err, list(workspace.iterdir())) == (3, False, [])


def test_a_store_that_cannot_be_made_blocks_no_question(treadle, model, provider, monkeypatch, tmp_path):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "a file"))
    provider.script("Ok.")
    code, out, err = treadle(*model, "Hi")
    assert (code, out, err.count("not being saved")) == (0, "Ok.\n", 1)


@pytest.mark.parametrize("locked", ["chats.db", "."])
def test_a_read_only_store_blocks_no_question(treadle, model, provider, locked):
    provider.default = "Ok."
    treadle(*model, "Saved")
    open_store().close()
    (data_folder() / locked).chmod(0o500)
    heeding_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    for options in (model, ["-c"]):
        command = [*heeding_modes, sys.executable, "-m", "treadle", *options, "More"]
        done = subprocess.run(command, input="", capture_output=True, text=True)
        assert (done.returncode, done.stdout, done.stderr.count("not being saved")) == (0, "Ok.\n", 1)
    assert [turn.text for turn in provider.requests[-1].turns] == ["Saved", "Ok.", "More"]


def test_a_secret_in_what_is_attached_is_masked_and_the_user_is_told(treadle, model, provider, workspace):
    (workspace / "setup.sh").write_text("export SHOP_API_KEY=ab12cd34ef56\nmake\n")
    provider.script("Ok.")
    err = treadle(*model, "Explain @setup.sh", stdin=b'+password = "gh78ij90kl12"').err
    sent = provider.requests[0].turns[0].text + repr(saved())
    assert ("make" in sent, "ab12cd34" in sent, "gh78ij90" in sent) == (True, False, False)
    assert "is not sent or saved" in err
