import json
import time
from email.utils import formatdate

import pytest
from fakes.offline import ask, model_for, play

from treadle.core.messages import Said


def failure(status, error, headers=None, request=None, protocol="chat"):
    body = error if isinstance(error, bytes) else json.dumps({"error": error}).encode()
    return play(model_for(protocol), [body], request, status=status, headers=headers).failure


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        *[(status, "Try later.", "transient") for status in (408, 429, 500, 502, 503, 529)],
        (502, b"<html><title>Bad Gateway</title></html>", "transient"),
        (500, b"\xff\x00", "transient"),
        (500, "context deadline exceeded", "transient"),
        (
            429,
            {"message": "Rate limit. Add a payment method under billing.", "code": "rate_limit"},
            "transient",
        ),
        (429, {"message": "Check your plan.", "code": "insufficient_quota"}, "setup"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "setup"),
        (429, {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}, "setup"),
        (400, "Your credit balance is too low.", "setup"),
        (429, "Rate limit reached. Limit: 0.5 a second.", "transient"),
        (429, "Quota exceeded for requests, limit: 0, model: m", "setup"),
        (402, "Pay.", "setup"),
        *[
            (429, {"code": code}, "setup")
            for code in (
                "credit_balance_exhausted",
                "project_spend_limit_exceeded",
                "organization_usage_limit_exceeded",
            )
        ],
        (429, "Too many tokens, please wait before trying again.", "transient"),
        (429, "Input tokens per minute exceeded.", "transient"),
        (400, "messages: roles are wrong", "rejected"),
        (403, "Forbidden.", "setup"),
        (404, b"", "setup"),
        (301, b"", "setup"),
        (400, "Model Not Exist", "setup"),
        (500, "model requires more system memory (9 GiB) than is available", "setup"),
        (500, "Failed to parse tool call arguments as JSON", "slip"),
        (500, "Failed to parse input at pos 12: <tool_call>", "slip"),
        (400, {"code": "tool_use_failed", "failed_generation": "Your prompt is too long"}, "slip"),
        (400, "Invalid tool call in messages.", "rejected"),
        (422, [{"loc": ["body", "x"], "msg": "Extra inputs"}], "rejected"),
    ],
)
def test_what_would_help(status, error, kind):
    assert failure(status, error).kind == kind


@pytest.mark.parametrize(
    ("status", "error", "window"),
    [
        (400, "prompt is too long: 9000 tokens > 4096 maximum", 4096),
        (400, "This model's maximum context length is 4096 tokens. However, you requested 9000.", 4096),
        (400, "The input token count (9000) exceeds the maximum number of tokens allowed (4096).", 4096),
        (400, "Prompt contains 9000 tokens, too large for model with 4096 maximum context length", 4096),
        (400, "This model's maximum prompt length is 4096 but the request contains 9000 tokens.", 4096),
        (400, {"type": "exceed_context_size_error", "n_ctx": 4096}, 4096),
        (400, json.dumps({"error": {"type": "exceed_context_size_error", "n_ctx": 4096}}), 4096),
        (413, "Request too large on tokens per minute (TPM): Limit 4096, Requested 9000", 4096),
        (429, "Request too large for gpt-5 on tokens per min (TPM): Limit 4096, Requested 9000.", 4096),
        (400, "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)", 4096),
        (400, "The model is loaded with context length of only 4096 tokens, which is not enough.", 4096),
        (400, "Range of input length should be [1, 30720]", 30720),
        (400, "prompt token count of 9000 exceeds the limit of 4096", 4096),
        (400, "Your request exceeded model token limit: 4096 (requested: 9000)", 4096),
        (
            422,
            "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 9000",
            4096,
        ),
        (400, "too many tokens: total number of tokens in the prompt cannot exceed 4081", None),
        (400, "The prompt is 9000 tokens, over the limit of 4096", 4096),
        (400, "Input length 9000 exceeds the maximum allowed input length of 4096 tokens", 4096),
        (400, "Prompt exceeds max length", None),
        (400, "the input length exceeds the context length", None),
        (500, "Context size has been exceeded.", None),
    ],
)
def test_overflow_and_the_window_that_it_reveals(status, error, window):
    found = failure(status, error)
    assert (found.kind, found.window) == ("overflow", window)


def test_a_429_that_no_wait_can_fix_is_an_overflow():
    error = "Quota exceeded for metric: generate_content_input_token_count, limit: 5000, model: m"
    assert failure(429, error).kind == "transient"
    request = ask()
    request.messages = [Said(("word " * 6000,))]
    assert failure(429, error, request=request).kind == "overflow"


@pytest.mark.parametrize(
    ("headers", "error", "seconds"),
    [
        ({"Retry-After": "7"}, "", 7),
        ({"retry-after-ms": "1500", "retry-after": "2"}, "", 1.5),
        ({"retry-after-ms": "0", "retry-after": "1"}, "", 1),
        ({}, {"details": [{"retryDelay": "48s"}]}, 48),
        ({}, "Please try again in 250ms.", 0.25),
        ({}, "Please try again in 1m30.5s. Need more?", 90.5),
        ({}, "Rate limit is exceeded. Try again in 26 seconds.", 26),
        ({}, "Please retry after 2 minutes and 5 seconds.", 125),
        ({}, "Your quota will reset after 7s.", 7),
        ({}, "Please wait 3 seconds before retrying.", 3),
        *[({"retry-after": junk}, "", None) for junk in ("soon", "-1", "nan", "inf", "")],
    ],
)
def test_how_long_to_wait(headers, error, seconds):
    assert failure(429, error, headers).retry_after == seconds


def test_a_wait_can_be_a_date():
    assert (
        500 < failure(503, "", {"retry-after": formatdate(time.time() + 600, usegmt=True)}).retry_after <= 600
    )


def test_the_server_has_the_last_word_on_retrying():
    assert failure(500, "No.", {"x-should-retry": "false"}).kind == "rejected"


def test_what_waiting_cannot_fix_names_the_fix():
    assert "ANTHROPIC_API_KEY" in failure(401, "invalid x-api-key", protocol="anthropic").message
    assert "`ollama pull m`" in failure(404, "model 'm' not found", protocol="ollama").message
    assert "/v1" in failure(404, b"Not Found").message


def test_an_endless_error_is_cut_short():
    outcome = play(model_for("chat"), iter(lambda: b"Bad.\n" * 1000, None), status=500)
    assert len(outcome.failure.message) < 700
