"""What counts as a secret. `test_planted_keys.py` follows secrets through whole runs."""

import json
from urllib.parse import quote

import pytest

from treadle import Model, redact
from treadle.mcp import MCP
from treadle.secrets import MASK, mask, remember, safe_environment

TAIL = "Zq8fT2mWx9Lk4Rb7Vn3Hs6Jd1Pc5Ya0Ge8Uo"


@pytest.fixture
def value(request):
    """In no known shape, and new to this process."""
    return f"made-up-{abs(hash(request.node.nodeid))}"


@pytest.mark.parametrize(
    "name",
    [
        *("GROQ_API_KEY", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_BEARER_TOKEN_BEDROCK", "PGPASSWORD"),
        *("SMTP_PASS", "MYSQL_PWD", "PUSHOVER_USER", "NTFY_TOPIC", "apikey"),
    ],
)
def test_a_variable_is_secret_by_its_name(monkeypatch, name, value):
    assert mask(value) == value
    monkeypatch.setenv(name, value)
    assert mask(f"a{value}b") == f"a{MASK}b"
    assert name not in safe_environment()
    assert safe_environment(keep=[name])[name] == value


@pytest.mark.parametrize("name", ["MAX_TOKENS", "KEYBOARD", "SSH_AUTH_SOCK", "TOKEN_URL", "API_KEY_FILE"])
def test_other_variables_are_not(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert mask(value) == safe_environment()[name] == value


def test_a_password_that_is_an_everyday_word_is_hidden_only_where_it_is_a_password(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    assert mask("Use postgres at postgres://me:postgres@db") == f"Use postgres at postgres://me:{MASK}@db"


@pytest.mark.parametrize(
    "give",
    [
        lambda value: Model("chat:m", base_url="http://127.0.0.1:1", api_key=value),
        lambda value: Model("chat:m", base_url=f"http://me:{value}@127.0.0.1:1"),
        lambda value: Model("chat:m", base_url=f"http://127.0.0.1:1?v=1&api-key={value}"),
        lambda value: Model("openai:m", headers={"Helicone-Auth": f"Bearer {value}"}),
        lambda value: MCP("http://127.0.0.1:1", headers={"Cookie": f"session={value}; theme=dark"}),
        lambda value: MCP(f"http://127.0.0.1:1/mcp?apiKey={value}"),
        lambda value: MCP(["server"], env={"SHOP_TOKEN": value}),
        lambda value: MCP(["server"], env={"DATABASE": f"postgresql://me:{value}@db/shop"}),
        lambda value: MCP(["server", "--api-key", value]),
        lambda value: MCP(["server", f"--token={value}"]),
        lambda value: MCP(["server", "--header", f"Authorization: Bearer {value}"]),
        lambda value: MCP(["server", f"postgresql://me:{value}@db/shop"]),
    ],
)
def test_what_was_given_as_a_credential_is_known(give, value, monkeypatch):
    monkeypatch.setenv("ANY_NAME", value)
    assert "ANY_NAME" in safe_environment()
    give(value)
    assert mask(f"<{value}>") == f"<{MASK}>"
    assert "ANY_NAME" not in safe_environment()


def in_csv(text):
    return '"' + text.replace('"', '""') + '"'


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        repr,
        lambda text: f'"{quote(text, safe="")}"',
        in_csv,
        lambda text: repr(in_csv(text)[1:-1]),
    ],
)
def test_a_secret_is_found_however_it_is_escaped(spell):
    remember(secret := 'pä"ss\\w/rd 17')
    assert mask(spell(secret))[1:-1] == MASK


def test_overlapping_secrets_leave_nothing_of_either():
    remember("first-1-shared")
    remember("shared-2-second")
    assert mask("first-1-shared-2-second") == MASK


@pytest.mark.parametrize("before", ["", "key ", '"', r"line\n", "\x1b[31m", "密钥"])
@pytest.mark.parametrize("prefix", ["sk-", "sk-ant-api03-", "sk_live_", "ghp_", "hf_", "AIza", "xoxb-"])
def test_well_known_shapes(before, prefix):
    assert mask(f"{before}{prefix}{TAIL}.") == f"{before}{MASK}."


def test_a_private_key_goes_and_its_lines_keep_their_numbers():
    pem = "-----BEGIN RSA PRIVATE KEY-----\r\n{0}\r\n{0}\r\n-----END RSA PRIVATE KEY-----"
    assert mask(pem.format(TAIL)) == pem.format(MASK)


@pytest.mark.parametrize(
    "form",
    [
        "export SHOP_KEY={}",
        '{{"BRAVE_API_KEY": "{}"}}',
        r'"{{\"password\":\"{}\"}}"',
        "aws_secret_access_key = {}",
        "  token: {}",
        "db_pass: {}",
        "api-key: |\n  {}",
        '{{"username":"a","key":"{}"}}',
        '["--api-key", "{}"]',
        "api_key: str = '{}'",
        "os.environ['X_API_KEY'] = '{}'",
        "define('DB_PASSWORD', '{}');",
        "['password' => '{}']",
        "<password>{}</password>",
        '<add key="ApiKey" value="{}"/>',
        "ENV API_KEY {}",
        "(setq my-secret `{}`)",
        "curl -u bob:{} x",
        "-H 'Authorization: Bearer {}'",
    ],
)
def test_a_label_marks_a_secret_in_a_file_but_not_in_a_tools_own_data(form):
    text = form.format(TAIL)
    assert mask(text, labelled=True) == form.format(MASK)
    assert mask(text) == text


@pytest.mark.parametrize("password", ["a1&b(c),d;e", "correct-horse-battery-staple"])
def test_a_quoted_value_goes_whole(password):
    assert mask(f'"password": "{password}",', labelled=True) == f'"password": "{MASK}",'


@pytest.mark.parametrize(
    "text",
    [
        "client = Client(api_key=settings.api_key_v2, token=token)",
        "password = b64decode(stored_password1)",
        "secret = base64_encoded",
        "git switch sk-learn-pipeline-example-2024; docker run -u 1000:10000000 x",
        'cache_key = "user_profile_v2", {"key": "2024-03-15T10"}, get_token(utf8decoder)',
        'API_KEY="${OTHER_KEY_2}" max_tokens=100000000',
        "from hub import hf_hub_download_with_retries_v2",
        "task-0123456789abcdef0123456789abcdef and sk-learn-is-a-library-for-python",
        '{"url":"http://host:80","mail":"me@example.com"} postgres://me:${PASSWORD}@db',
        "commit 3f786850e387550fdab836ed7e6dc881de23001b, id 123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_ordinary_text_is_left_whole(text):
    assert mask(text, labelled=True) == text


def test_redacting_twice_or_after_masking_changes_nothing():
    text = f"token=sk-{TAIL} and api_key=abc"
    assert redact(mask(text)) == redact(redact(text)) == "token=[redacted] and api_key=[redacted]"


@pytest.mark.parametrize(
    "form", ["Server=x;Uid=u;PWD={};", "host=db password='{}' user=u", "https://hooks.example/services/T0/{}"]
)
def test_a_variable_is_secret_by_what_it_holds(monkeypatch, form):
    monkeypatch.setenv("ANY_NAME", form.format(TAIL))
    assert "ANY_NAME" not in safe_environment()
    assert mask(TAIL) == MASK


@pytest.mark.parametrize("unseen", ["\0", "\x1b[01;31m\x1b[K"])
def test_what_leaves_no_mark_does_not_hide_a_secret(value, unseen):
    remember(value)
    assert mask(unseen.join(f"a {value} b")) == unseen.join(["a", " ", MASK, " ", "b"])
