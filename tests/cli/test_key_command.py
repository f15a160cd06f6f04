from fakes.provider import Status


def test_a_key_command_is_run_again_when_its_token_expires(treadle, model, provider, workspace):
    provider.script(Status(401, "Expired."), "Hello.", "Again.")
    command = 'echo x >> runs; echo "short-lived-Zq81xK-$(grep -c x runs)"'
    assert treadle(*model, "--key-command", command, "Hi").out == "Hello.\n"
    assert treadle("-c", "And?").out == "Again.\n"
    assert [seen.headers["authorization"][-8:] for seen in provider.requests] == [
        f"Zq81xK-{n}" for n in (1, 2, 3)
    ]


def test_a_key_command_that_fails_says_why(treadle, model, provider):
    code, _, err = treadle(*model, "--key-command", "echo Please log in. >&2; exit 1", "Hi")
    assert code and "The key command failed (Please log in): run it yourself" in err and not provider.requests
