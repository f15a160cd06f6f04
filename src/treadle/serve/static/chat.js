// The open chat: sends what the person does, and follows its run through dropped connections.

import { approvalCard, notice } from "./cards.js";
import { Conversation } from "./conversation.js";
import { byId } from "./dom.js";
import { events, newId, Refused, request } from "./server.js";

const LONGEST_WAIT_MS = 5000;

export class Chat {
  busy = false;
  #conversation;
  #onChange;
  #connection = new AbortController();

  /** `onChange` is called when the list of saved chats may be out of date. */
  constructor(thread, onChange) {
    this.thread = thread;
    this.#onChange = onChange;
    this.#conversation = new Conversation(byId("messages"), thread);
    byId("usage").textContent = "";
    this.#show({ busy: false });
  }

  load() {
    this.#follow(JSON.parse(sessionStorage.getItem(this.#outbox)));
  }

  send(text) {
    const message = { id: newId(), role: "user", content: text };
    this.#conversation.add(message);
    this.#run({ messages: [message] }, { upToDate: true });
  }

  stop() {
    request("POST", "stop", { thread: this.thread }).catch(() => this.#status("The server could not be told to stop."));
  }

  /** Only the connection ends. A run goes on at the server. */
  close() {
    this.#connection.abort();
  }

  // Input is kept until the server has answered it, so that a reload can send it again.
  get #outbox() {
    return `outbox ${location.pathname} ${this.thread}`;
  }

  #input(fields) {
    return { threadId: this.thread, runId: newId(), messages: [], ...fields };
  }

  #run(fields, options) {
    const input = this.#input(fields);
    try {
      sessionStorage.setItem(this.#outbox, JSON.stringify(input));
    } catch {
      // It is too large to keep, but can still be sent.
    }
    this.#follow(input, options);
  }

  /** Send `input`, if any, and show events until the run ends. The server ignores a repeat. */
  async #follow(input, { upToDate = false } = {}) {
    this.close();
    const { signal } = (this.#connection = new AbortController());
    let watched = false;
    this.#show({ busy: true, status: input ? "Working…" : "Loading…" });
    for (let wait = 250; !signal.aborted; wait = Math.min(wait * 2, LONGEST_WAIT_MS)) {
      try {
        const response = await (input
          ? request("POST", "", upToDate ? { html: 1 } : { html: 1, snapshot: 1 }, { body: input, signal })
          : request("GET", "chat", { html: 1, thread: this.thread }, { signal }));
        for await (const event of events(response)) {
          if (signal.aborted) return;
          if (event.code === "busy" || (event.code === "unfinished" && watched)) {
            // Another process has the run, or the server restarted under it. Empty input takes it up.
            input ??= this.#input();
          } else if (event.type === "RUN_FINISHED" || event.type === "RUN_ERROR") {
            return this.#end(event, input?.messages ?? []);
          } else {
            this.#apply(event);
          }
          if (event.type.endsWith("_START") && !watched) {
            watched = true;
            this.#onChange();
          }
        }
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof Refused) return this.#refused(error.message, input);
      }
      upToDate = false;
      this.#status("Reconnecting…");
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }

  #apply(event) {
    this.#conversation.apply(event);
    if (event.name === "usage") byId("usage").textContent = describeUsage(event.value);
    else if (event.name === "retrying") this.#status(`Trying again: ${event.value.reason}`);
    else if (event.name === "compacted") this.#status("Summarised earlier messages to make room.");
    else if (event.type.endsWith("_START") || event.type === "RUN_STARTED") this.#status("Working…");
  }

  #end({ type, message, code, outcome, metadata }, messages) {
    sessionStorage.removeItem(this.#outbox);
    // The message goes again too, in case the run failed before it was saved.
    const onclick = () => this.#run({ messages, forwardedProps: { continueFrom: metadata.position } });
    let cards = [];
    if (type === "RUN_ERROR") {
      const error = code === "error";
      const action = ["refused", "blocked"].includes(code) ? undefined : error ? "Try again" : "Continue";
      cards = [notice(message, { error, action, onclick })];
    } else if (outcome.type === "cancelled") {
      cards = [notice("Stopped.", { action: "Continue", onclick })];
    } else if (outcome.type === "interrupt") {
      const answer = (interruptId, payload) => this.#run({ resume: [{ interruptId, status: "resolved", payload }] });
      cards = outcome.interrupts.map((asked) => approvalCard(asked, (payload) => answer(asked.id, payload)));
    }
    this.#show({ busy: false, cards });
    // The card takes the focus and not its button, so that a stray key approves nothing.
    if (outcome?.type === "interrupt" && document.activeElement === byId("prompt") && !byId("prompt").value) {
      cards[0].focus();
    }
    this.#onChange();
  }

  #refused(reason, input) {
    sessionStorage.removeItem(this.#outbox);
    byId("prompt").value ||= input?.messages[0]?.content ?? "";
    byId("prompt").dispatchEvent(new Event("input"));
    this.#show({ busy: false, cards: [notice(reason, { error: true, action: "Reload", onclick: () => this.load() })] });
  }

  #show({ busy, status = "", cards = [] }) {
    const losesFocus = document.activeElement.matches("#ending *, #composer button");
    this.busy = busy;
    byId("messages").ariaBusy = busy;
    byId("send").hidden = busy;
    byId("stop").hidden = !busy;
    byId("ending").replaceChildren(...cards);
    this.#status(status);
    if (losesFocus) byId("prompt").focus();
  }

  #status(text) {
    if (byId("status").textContent !== text) byId("status").textContent = text;
  }
}

function describeUsage({ inputTokens, outputTokens, cost }) {
  if (!inputTokens && !outputTokens) return "";
  const tokens = `${(inputTokens + outputTokens).toLocaleString()} tokens`;
  return cost ? `${tokens} · $${cost < 0.1 ? cost.toPrecision(2) : cost.toFixed(2)}` : tokens;
}
