"""A server on the official package that asks questions, and has resources and prompts.

Given a port it serves HTTP, and with "oauth" after that it is its own authorisation server too. With "old",
it speaks only the protocol in which a question keeps its request open.
"""

import json
import secrets
import sys
import time
from collections import Counter
from typing import Annotated, Literal

from mcp.server.auth import provider as auth
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import AssistantMessage, Context, Elicit, ElicitationResult, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from mcp.shared.exceptions import UrlElicitationRequiredError
from mcp_types import ElicitRequest, ElicitRequestURLParams, InputRequiredResult, ToolAnnotations
from pydantic import BaseModel, Field


class Authority:
    """Signs in whoever comes."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = auth.AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=time.time() + 60, **fields
        )
        return auth.construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = f"access-{secrets.token_hex(8)}", f"refresh-{secrets.token_hex(8)}"
        self.access[access] = auth.AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = auth.RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


if "old" in sys.argv:  # Such a server does not know the client's first request, which asks for its versions.
    first = json.loads(sys.stdin.buffer.raw.readline())
    error = {"code": -32601, "message": "Method not found"}
    print(json.dumps({"jsonrpc": "2.0", "id": first["id"], "error": error}), flush=True)

port = next((int(word) for word in sys.argv if word.isdigit()), None)
authority, options = Authority(), {}
if "oauth" in sys.argv:
    options["auth_server_provider"] = authority
    options["auth"] = AuthSettings(
        issuer_url=f"http://127.0.0.1:{port}",
        resource_server_url=f"http://127.0.0.1:{port}/mcp",
        client_registration_options=ClientRegistrationOptions(enabled=True),
        revocation_options=RevocationOptions(enabled=True),
        validate_token_resource=False,
    )
server = MCPServer("office", **options)


class Table(BaseModel):
    guests: int = Field(ge=1, le=8, description="How many are coming")
    place: Literal["inside", "outside"] = "inside"


class Sure(BaseModel):
    sure: bool


def table(day: str):
    return Elicit(f"Which table on {day}?", Table)


def sure(chosen: Annotated[Table, Resolve(table)]):
    return Elicit(f"Really {chosen.guests}?", Sure)


@server.tool()
def book(day: str, chosen: Annotated[ElicitationResult[Table], Resolve(table)]) -> str:
    return f"{day}: {chosen.data.guests} {chosen.data.place}" if chosen.action == "accept" else chosen.action


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def quote(day: str, chosen: Annotated[Table, Resolve(table)], again: Annotated[Sure, Resolve(sure)]) -> str:
    return f"{day}: {chosen.guests * 10} {again.sure}"


PAGE = ElicitRequestURLParams(
    mode="url", message="Pay here.", url="https://example.com/pay", elicitation_id="1"
)
tries = Counter()


@server.tool()
def pay(context: Context) -> str | InputRequiredResult:
    if context.input_responses:
        return context.input_responses["page"].action
    return InputRequiredResult(input_requests={"page": ElicitRequest(params=PAGE)})


@server.tool()
def enter(door: str, refusals: int = 1) -> str:
    tries[door] += 1
    if tries[door] <= refusals:
        raise UrlElicitationRequiredError([PAGE])
    return f"In at try {tries[door]}."


@server.tool()
def tokens(context: Context) -> str:
    return f"{context.headers['authorization'].split()[1]} {list(authority.refresh)[-1]}"


@server.tool()
def expire(everything: bool = False) -> int:
    authority.access.clear()
    if everything:
        authority.refresh.clear()
    return len(authority.clients)


@server.resource("office://menu", description="What there is to eat")
def menu() -> str:
    return "Soup, \x1b[31mbread."


@server.resource("office://rooms/{number}")
def room(number: int) -> str:
    return f"Room {number} is free."


@server.prompt(description="Write an invitation")
def invite(name: str, tone: str = "warm") -> str:
    return f"Invite {name}, in a {tone} tone."


@server.prompt()
def lesson() -> list:
    return ["Say hello.", AssistantMessage("Hello."), "Again."]


if port:
    server.run("streamable-http", host="127.0.0.1", port=port)
else:
    server.run()
