"""A support service: `DATABASE_URL=postgresql://... uvicorn service:app`.

Run any number of copies. All that they share is in Postgres, so any may answer, review or stop any chat.
It takes X-User and X-Reviewer on trust: put it behind a proxy that signs people in and sets them.
"""

import json
import os
import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import psycopg
from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.responses import JSONResponse, StreamingResponse

from treadle import (
    Agent,
    Blocked,
    Call,
    Chat,
    ChatBusy,
    Context,
    Hooks,
    Partial,
    Result,
    Retry,
    Tool,
    Toolset,
    UsageError,
    tool,
)
from treadle.store import open_store

DATABASE = os.environ["DATABASE_URL"]
MODEL = os.environ.get("TREADLE_MODEL", "local")
store = open_store(DATABASE)


def query(sql: str, *values: object) -> list[Any]:
    with psycopg.connect(DATABASE) as connection:
        return connection.execute(sql, values).fetchall()


@dataclass
class Customer:
    name: str


@dataclass
class Answer:
    message: str
    resolved: bool


@tool(read_only=True)
def list_orders(customer: Context[Customer]) -> list[Any]:
    """The customer's orders: id, dollars paid and dollars refunded."""
    return query("SELECT id, paid, refunded FROM orders WHERE customer = %s", customer.name)


@tool(approval=True)
def refund(order: int, dollars: int, customer: Context[Customer]) -> str:
    """Refund part or all of an order."""
    pay = """UPDATE orders SET refunded = refunded + %s
        WHERE id = %s AND customer = %s AND %s BETWEEN 1 AND paid - refunded RETURNING id"""
    if not query(pay, dollars, order, customer.name, dollars):
        raise Retry("the customer has no such order, or not that much is left to refund.")
    return f"Refunded ${dollars}."


class BillingTools(Toolset):
    name = "billing"

    def tools(self, customer: Context[Customer]) -> list[Tool[..., Any]]:
        """Only a customer who has something to get back is offered refunds."""
        owed = query("SELECT 1 FROM orders WHERE customer = %s AND refunded < paid", customer.name)
        return [list_orders, refund] if owed else [list_orders]


def instructions(customer: Context[Customer]) -> str:
    return f"You help {customer.name}, a customer of our bicycle shop. Be brief."


def no_card_numbers(text: str) -> None:
    if re.search(r"\b(\d[ -]?){15}\d\b", text):
        raise Blocked("Please do not send card numbers.")


billing = Agent(MODEL, tools=[BillingTools()], instructions=instructions)
agent = Agent(
    MODEL,
    tools=[billing.as_handoff("billing", "Orders, payments and refunds.")],
    instructions=instructions,
    output=Answer,
    hooks=Hooks(prompt=no_card_numbers),
)
app = FastAPI()
User = Annotated[str, Header(alias="X-User", pattern=r"^[\w.@-]+$")]
Reviewer = Annotated[str, Header(alias="X-Reviewer")]


def own_chat(topic: str, user: User) -> Chat[Answer]:
    store.describe(f"{user}:{topic}", owner=user)
    return agent.chat(f"{user}:{topic}", store=store)


OwnChat = Annotated[Chat[Answer], Depends(own_chat)]


def outcome(result: Result[Answer]) -> dict[str, Any]:
    return {"status": result.stop_reason, "message": result.output.message if result.ok else result.text}


async def lines(chat: Chat[Answer], customer: Customer) -> AsyncIterator[str]:
    try:
        async with aclosing(chat.astream(context=customer)) as events:
            async for event in events:
                if isinstance(event, Partial):
                    yield json.dumps({"partial": asdict(event.output)}) + "\n"
                elif isinstance(event, Result):
                    yield json.dumps(outcome(event)) + "\n"
    except ChatBusy:  # The run that has the chat answers it, unless that is stopped.
        yield json.dumps({"status": "queued"}) + "\n"


@app.exception_handler(UsageError)
def bad_request(request: object, error: UsageError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, 409 if isinstance(error, ChatBusy) else 400)


@app.exception_handler(Blocked)
def blocked(request: object, error: Blocked) -> JSONResponse:
    return JSONResponse({"status": "blocked", "message": str(error)})


@app.post("/chats/{topic}/messages")
def say(chat: OwnChat, user: User, text: Annotated[str, Body(embed=True)]) -> StreamingResponse:
    # Unlike a prompt, this leaves a refund that waits for review as it is.
    chat.send(text, context=Customer(user))
    return StreamingResponse(lines(chat, Customer(user)), media_type="application/x-ndjson")


@app.post("/chats/{topic}/stop")
def stop(chat: OwnChat) -> None:
    chat.cancel()


@app.post("/chats/{topic}/fork")
def fork(chat: OwnChat, user: User, to: Annotated[str, Body(embed=True)]) -> None:
    chat.fork(f"{user}:{to}")


@app.get("/reviews")
def reviews(reviewer: Reviewer) -> list[dict[str, Any]]:
    def shown(name: str, call: Call) -> dict[str, Any]:
        return {
            "chat": name,
            "call": call.id,
            "tool": call.name,
            "arguments": call.arguments,
            "warning": call.warning,
        }

    names = [info.name for info in store.chats(waiting=True)]
    return [shown(name, call) for name in names for call in agent.chat(name, store=store).pending]


@app.post("/reviews/{name}/{call}")
def review(
    name: str, call: str, reviewer: Reviewer, arguments: Annotated[dict[str, Any] | None, Body(embed=True)]
) -> dict[str, Any]:
    """Approve the call with these arguments, or deny it with null."""
    info = store.info(name)
    if info is None or info.owner is None:
        raise HTTPException(404)
    chat = agent.chat(name, store=store)
    if arguments is None:
        chat.deny(call, by=reviewer)
    else:
        chat.approve(call, arguments=arguments, by=reviewer)
    return outcome(chat.resume(context=Customer(info.owner)))
