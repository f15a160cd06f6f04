"""Real bubblewrap, on folders, made-up secrets and servers that each test makes."""

import asyncio
import os
import py_compile
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest

from treadle import Agent, toolbox
from treadle.review import Question
from treadle.testing import ScriptedModel, call
from treadle.toolbox.processes import LEFT_RUNNING
from treadle.toolbox.sandbox import seatbelt
from treadle.toolbox.sandbox.survey import Survey

pytestmark = [
    pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed"),
    pytest.mark.filterwarnings("ignore:.*appeared while"),
]
HOOK = "#!/bin/sh\ntouch planted\n"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(made := tmp_path / "home"))
    made.mkdir()
    return made


def confined(command, **options):
    return asyncio.run(toolbox.sandboxed_shell(**options)[0](command))


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def git(*arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    return subprocess.run(["git", *identity, *arguments], capture_output=True, text=True).stdout


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def agent(*replies, **options):
    return Agent(ScriptedModel([*replies, "Done."]), tools=toolbox.sandboxed_shell(), **options)


def test_a_command_runs_unasked_and_leaves_only_its_own_files(driver):
    result = driver.run(agent(call("run_shell", command="echo a >/tmp/x && mv /tmp/x made; exit 4")), "Go.")
    assert (result.ok, result.calls[0].error, os.listdir()) == (True, "Exit code 4", ["made"])


@pytest.mark.parametrize("approve", [None, True])
def test_leaving_the_sandbox_needs_a_yes_to_that_very_call(approve):
    chat = agent(call("run_shell", command="touch ../x", outside_sandbox=True), approve=approve).chat()
    [waiting] = chat.run("Go.").pending
    question = Question.about(waiting, chat.tool_for(waiting))
    assert (question.preview, question.arguments) == ("touch ../x", "outside_sandbox: true")
    assert not os.path.exists("../x")
    chat.approve(waiting)
    assert chat.resume().ok and os.path.exists("../x")


@pytest.mark.parametrize("cause", ["missing", "broken", "home"])
def test_where_no_sandbox_works_it_says_why_and_asks(cause, folder, tmp_path, monkeypatch):
    if cause == "home":
        monkeypatch.setenv("HOME", str(folder))
    else:
        write("bin/bwrap", HOOK)  # One in the working directory is never used.
        os.chmod("bin/bwrap", 0o755)
        monkeypatch.setenv("PATH", f"{folder}/bin:{tmp_path}/bin")
    if cause == "broken":
        write("../bin/bwrap", "#!/bin/sh\necho No permission for a namespace; exit 1")
        os.chmod("../bin/bwrap", 0o755)
    why = {"missing": "not installed", "broken": "No permission for a namespace", "home": "home folder"}
    with pytest.warns(UserWarning, match=why[cause]):
        asking = agent(call("run_shell", command=">ran"), approve=True)
    assert asking.run("Go.").stop_reason == "approval"
    assert set(os.listdir()) <= {"bin"}


@pytest.mark.parametrize("target", ["../outside", "../new", "~/new", "link", "hard"])
def test_nothing_outside_is_written(target, home):
    write("../outside", "old")
    os.symlink("../outside", "link")
    os.link("../outside", "hard")
    assert confined(f"echo new >{target}").error
    assert (Path("../outside").read_text(), (home / "new").exists()) == ("old", False)
    assert not os.path.exists("../new")


def test_no_secret_is_in_sight(home, monkeypatch):
    outside = [home / ".ssh/id_rsa", home / ".config/any/state", "../other/.env"]
    inside = [".env", "app/.env.local", ".aws/config", "node_modules/x/.npmrc", "plain"]
    for path in outside + inside:
        write(path, "open sesame")
    os.symlink("plain", "api_key.txt")
    write("server.pem", "-----BEGIN PRIVATE KEY-----\nsesameAAAAAAAAAAAAAAAAAAAAAA\n")
    write("public.pem", "certificate")
    git("init")
    git("remote", "add", "origin", "https://me:sesame@example.invalid/x")
    monkeypatch.setenv("SHOP_TOKEN", "open sesame")
    monkeypatch.setenv("TREADLE_SHELL_ENV", "SHOP_TOKEN")
    assert confined("mv app moved; cat public.pem") == "certificate"
    search = f"grep -Rls sesame . {shlex.join(map(str, outside))} /proc/*/environ; git remote"
    assert confined(search) == "origin"


def test_git_still_works_when_a_file_that_it_tracks_is_hidden():
    write(".npmrc", "open sesame"), write("code", "old")
    git("init"), git("add", "."), git("commit", "-m", "First")
    write("code", "longer")
    index = Path(".git/index").read_bytes()
    assert confined("git diff --name-only; git status --short") == "code\n M code"
    assert Path(".git/index").read_bytes() == index


def test_in_a_subfolder_the_repository_is_read_but_not_its_secrets(monkeypatch):
    for name in ["top", "sub/inner"]:
        write(name)
    git("init"), git("add", "."), git("commit", "-m", "First")
    write(".env", "open sesame"), write(".git/info/exclude", ".env")
    monkeypatch.chdir("sub")
    assert confined("git status --short; git log --format=%s; grep -s sesame ../.env; true") == "First"
    assert confined("echo x >../top").error


def test_our_settings_and_rules_are_out_of_reach_even_in_the_working_directory(folder, monkeypatch):
    for kind in ("CONFIG", "DATA"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(folder / kind))
    write("CONFIG/treadle/config.toml", "open sesame")
    plant = "mkdir -p CONFIG/treadle DATA/treadle/allowed; touch CONFIG/treadle/config.toml"
    assert "sesame" not in confined(f"cat CONFIG/treadle/*; mv CONFIG old; {plant}")
    assert not os.path.exists("CONFIG/treadle") and not os.path.exists("DATA/treadle")
    assert Path("old/treadle/config.toml").read_text() == "open sesame"


@pytest.mark.parametrize("kind", ["tcp", "udp", "unix", "abstract", "pair"])
def test_no_server_outside_is_reached(kind):
    family = socket.AF_INET if kind in ("tcp", "udp") else socket.AF_UNIX
    style = socket.SOCK_DGRAM if kind in ("udp", "pair") else socket.SOCK_STREAM
    addresses = {"unix": "socket", "pair": "socket", "abstract": f"\0treadle-test-{os.getpid()}"}
    with socket.socket(family, style) as server:
        server.bind(addresses.get(kind, ("127.0.0.1", 0)))
        server.setblocking(False)
        if style == socket.SOCK_STREAM:
            server.listen()
        made = f"socketpair({family}, {style})[0]" if kind == "pair" else f"socket({family}, {style})"
        client = python(
            f"import socket; s = socket.{made}; s.connect({server.getsockname()!r}); s.send(b'x')"
        )
        receive = (
            (lambda: server.accept()[0].close()) if style == socket.SOCK_STREAM else lambda: server.recv(1)
        )
        confined(client)
        with pytest.raises(BlockingIOError):
            receive()
        asyncio.run(toolbox.run_shell(client))
        receive()


def test_a_chats_commands_share_a_loopback_that_nobody_else_reaches():
    with socket.create_server(("127.0.0.1", 0)) as outside:
        taken = outside.getsockname()[1]
        serve = "import socket, time; s = socket.create_server(('127.0.0.1', %d)); open('up', 'w')"
        reach = python(f"import socket; socket.create_connection(('127.0.0.1', {taken}))")
        tries = call("run_shell", command=reach)
        start = call("run_shell", command=python(f"{serve % taken}; time.sleep(60)"), background=True)
        waits = call("run_shell", command=f"until [ -e up ]; do sleep 0.05; done; {reach}")
        confining = agent(tries, start, waits, "Done.", tries)
        chat = confining.chat()
        assert [each.error for each in chat.run("Go.").calls] == ["Exit code 1", None, None]
        assert "refused" in confining.run("Another chat.").calls[0].content
        chat.close()
        outside.setblocking(False)
        with pytest.raises(BlockingIOError):
            outside.accept()


def test_where_no_loopback_can_be_shared_each_command_has_its_own(monkeypatch):
    write("../bin/nsenter", "#!/bin/sh\nexit 1")
    os.chmod("../bin/nsenter", 0o755)
    monkeypatch.setenv("PATH", f"{os.path.abspath('../bin')}:{os.environ['PATH']}")
    assert "another's server" in toolbox.sandboxed_shell()[0].description
    [ran] = agent(call("run_shell", command="readlink /proc/self/ns/net")).run("Go.").calls
    assert ran.content.startswith("net:") and ran.content != os.readlink("/proc/self/ns/net")


def test_the_users_skills_can_be_run_but_their_secrets_not_read(home):
    write(home / ".agents/skills/tidy/run.sh", "echo tidied")
    write(home / ".agents/skills/tidy/.env", "plum")
    printed = confined("cd ~/.agents/skills/tidy; sh run.sh; cat .env; touch new")
    assert "tidied" in printed and "plum" not in printed and "Read-only" in printed


def test_a_command_has_its_own_loopback_and_its_python_environment(folder):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    code = """import asyncio, socket, sys
asyncio.run(asyncio.sleep(0))
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
print(sys.prefix)"""
    assert confined(f".venv/bin/{python(code)}") == str(folder / ".venv")
    assert confined("touch .venv/bin/git").error


@pytest.mark.parametrize(
    "command",
    [
        "echo x >>.git/config",
        "touch .git/hooks/pre-commit",
        "mv .git away",
        "touch nested/.git/hooks/pre-commit",
        "echo gitdir: x >linked/.git",
        "touch store/hooks/pre-commit",
        "touch githooks/pre-commit",
        "echo x >>scripts/check",
        "echo x >>scripts/clean",
        "echo x >>shared.config",
        "echo x >>AGENTS.md",
        "echo x >>server.py",
    ],
)
def test_what_git_or_treadle_would_run_cannot_be_changed(command):
    git("init"), git("init", "nested"), git("init", "--separate-git-dir", "store", "linked")
    git("config", "core.hooksPath", "githooks"), git("config", "include.path", "../shared.config")
    for name in [
        "githooks/README",
        "scripts/check",
        "scripts/clean",
        "shared.config",
        "AGENTS.md",
        "server.py",
    ]:
        write(name)
    git("config", "filter.tidy.clean", "sh scripts/clean %f")
    os.symlink("../../../scripts/check", "nested/.git/hooks/pre-push")
    assert any(why in confined(command, protect=["server.py"]) for why in ("Read-only", "busy"))


def test_a_loaded_modules_bytecode_cannot_be_changed(monkeypatch):
    write("loaded.py")
    compiled = py_compile.compile("loaded.py")
    module = module_from_spec(spec_from_file_location("loaded", Path("loaded.py").absolute()))
    monkeypatch.setitem(sys.modules, "loaded", module)
    assert "Read-only" in confined(f"echo x >>{compiled}")


def test_a_git_folder_that_does_not_exist_yet_cannot_be_made():
    assert "Read-only" in confined("git init -q")
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("command", "place"),
    [
        ("git init -q a/b", "a/b"),
        ("git init -q a; chmod 500 a", "a"),
        ("git init -q a; chmod 100 a", "a"),
        ("mv nested away; git init -q nested", "nested"),
        ("git init -q --separate-git-dir store a", "a"),
        ("git init -q /tmp/r; cp -r /tmp/r/.git a", "a"),
        ("git init -q /tmp/r; cp -r /tmp/r/.git/* .", "."),
    ],
)
def test_a_repository_that_a_command_makes_is_not_one_afterwards(command, place):
    git("init", "nested")
    with pytest.warns(UserWarning, match="untrusted"):
        assert "untrusted" in confined(command)
    assert git("-C", place, "rev-parse", "--git-dir") == ""
    assert git("-C", "away" if "away" in command else "nested", "rev-parse", "--git-dir") == ".git\n"


def test_hooks_programs_and_modules_that_did_not_exist_are_set_aside(folder, monkeypatch):
    git("init"), git("config", "core.hooksPath", "githooks")
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    monkeypatch.syspath_prepend(folder)
    confined("mkdir githooks bin; touch githooks/pre-commit bin/git difflib.py AGENTS.md mine.py")
    set_aside = [f"{name}.untrusted" for name in ["AGENTS.md", "bin", "difflib.py", "githooks"]]
    assert sorted(os.listdir()) == [".git", *set_aside, "mine.py"]


def test_setting_aside_follows_no_link_out_of_the_working_directory():
    git("init"), git("config", "core.hooksPath", "tools/hooks"), write("../other/hooks/kept")
    confined("ln -s ../other tools")
    assert os.path.exists("../other/hooks/kept") and not os.path.lexists("tools")


def test_a_job_keeps_git_guarded_spares_the_users_edits_and_ends_with_the_chat():
    write("AGENTS.md", "old")
    job = call("run_shell", command="sleep 100", background=True)
    chat = agent(job, call("run_shell", command="setsid sleep 100 &")).chat()
    started, left = chat.run("Go.").calls
    assert "has been running" in started.content and LEFT_RUNNING in left.content
    assert os.listdir(".git") == []
    toolbox.write_file("AGENTS.md", "new")
    chat.close()
    assert os.listdir() == ["AGENTS.md"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_or_our_death_ends_even_a_daemon(how, folder):
    command = "setsid sh -c 'exec 9>lock; flock 9; echo up; sleep 100' & sleep 100"
    program = f"""import signal
from treadle import Agent, ToolProgress, toolbox
from treadle.testing import ScriptedModel, call
signal.signal(signal.SIGINT, signal.default_int_handler)
agent = Agent(ScriptedModel([call("run_shell", command={command!r})]), tools=toolbox.sandboxed_shell())
for event in agent.stream("Go."):
    if isinstance(event, ToolProgress):
        print(event.text, end="", flush=True)"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as running:
        assert running.stdout.readline() == b"up\n"
        running.send_signal(how)
    assert subprocess.run(["flock", "-w", "30", "lock", "true"]).returncode == 0
    if how == signal.SIGKILL:
        confined("true")  # The next command clears up.
    assert os.listdir() == ["lock"]


def test_the_profile_for_macos_denies_after_it_allows_and_quotes_its_paths(folder):
    write('a") (allow default) ("/.env')
    *_, writable, read_only, hidden = seatbelt.profile(Survey(str(folder), []), "/scratch").splitlines()
    assert f'(subpath "{folder}")' in writable and read_only.startswith("(deny file-write*")
    assert f'(subpath "{folder}/a\\") (allow default) (\\"/.env")' in hidden
