// The open chat. It draws the view that the server sends, and changes nothing in it by itself.

import { byId, complain, keepingFocus, messageBox, setChildren, setText } from "./dom.js";
import { draw, grow } from "./items.js";
import { describe, showQuestions } from "./questions.js";
import { act, backOff, events, explain, Refused, request } from "./server.js";
import { messagesFor } from "./unsent.js";
import { mayStream, untilNextAsk } from "./windows.js";

const NOTHING = { version: "", position: 0, title: "", running: false, status: "", questions: [] };

export class Chat extends EventTarget {
  view = NOTHING;
  #items = new Map(); // by key, in order: { item, node }
  #unsent = new Map(); // nodes by id
  #justSaved = []; // messages that the server has, and the view does not show yet
  #connection = new AbortController();
  #offline = false;
  #acting = false;

  /** It tells when its view has a `change`, and when it is `gone`. */
  constructor(thread, isNew) {
    super();
    this.thread = thread;
    this.isNew = isNew;
    byId("cards").replaceChildren();
    this.draw();
  }

  get lastMessage() {
    return this.#items.get(this.view.last)?.item;
  }

  /** Only the connection ends. A run goes on at the server. */
  close() {
    this.#connection.abort();
  }

  /** If it is being followed, begin again. */
  reconnect() {
    if (!this.#connection.signal.aborted) this.follow();
  }

  async follow() {
    this.close();
    const { signal } = (this.#connection = new AbortController());
    for (let failures = 0; !signal.aborted; ) {
      try {
        const once = !mayStream();
        const query = { thread: this.thread, version: this.view.version, ...(once && { once }) };
        const response = await request("GET", "view", query, { signal });
        for await (const update of events(response)) {
          if (signal.aborted) return;
          failures = 0;
          this.#apply(update);
          if (document.hidden && update.view) return this.close(); // It was opened in the background.
        }
        if (once) await untilNextAsk();
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof Refused) complain(error.message);
        this.#offline = true;
        this.draw();
        await backOff(++failures);
      }
    }
  }

  stop() {
    request("POST", "stop", { thread: this.thread }).catch((error) => complain(explain(error)));
  }

  async act(action) {
    complain();
    await act(this.thread, action).catch((error) => complain(explain(error)));
  }

  /** For an action on the chat as it stands, which a second press could only repeat. */
  async goOn(how) {
    if (this.#acting) return;
    this.#acting = true;
    await this.act({ do: how, position: this.view.position });
    this.#acting = false;
  }

  saved(message) {
    this.#justSaved.push(message);
    setTimeout(() => {
      this.#justSaved.shift();
      if (!this.#connection.signal.aborted) this.draw();
    }, 2000);
  }

  #apply({ view, order, items, growth = [] }) {
    const before = this.view;
    if (view) {
      if (view.position) this.isNew = false;
      else if (!this.isNew && !view.running) return this.dispatchEvent(new Event("gone"));
      const known = this.#items;
      keepingFocus(() => {
        for (const item of items) known.set(item.key, { item, node: draw(known.get(item.key)?.node, item, this.thread) });
      });
      this.#items = new Map(order.map((key) => [key, known.get(key)]));
      this.view = view;
    }
    for (const each of growth) grow(this.#items.get(each.key).node, each);
    if (!view && !this.#offline) return;
    this.#offline = false;
    this.draw();
    if (!view) return;
    this.#announce(before);
    if (["title", "running"].some((field) => before[field] !== view[field])) this.dispatchEvent(new Event("change"));
    // The server died under a run that this tab was watching, and going on can repeat nothing.
    if (before.running && view.notice?.crashed) act(this.thread, { do: "continue", position: view.position }).catch(() => {});
  }

  draw() {
    const nextQuestion = () => byId("cards").firstElementChild ?? messageBox();
    keepingFocus(() => this.#draw(), nextQuestion);
  }

  #draw() {
    const { title, running, status, usage, last, notice, questions, queued, undo, redo, report } = this.view;
    const unsent = this.#unsentNodes();
    const isIdle = !running && !unsent.length;
    for (const [key, { item, node }] of this.#items) {
      if (item.kind === "user") node.querySelector(".edit").hidden = !(isIdle && key === last);
    }
    setChildren(byId("messages"), [...[...this.#items.values()].map(({ node }) => node), ...unsent]);
    byId("messages").ariaBusy = running;
    byId("welcome").hidden = !this.isNew || unsent.length > 0 || running;
    setText(byId("heading"), title || (this.isNew ? "New chat" : "Chat"));
    document.title = [title, byId("site").textContent].filter(Boolean).join(" · ");
    setText(byId("usage"), describeUsage(usage));
    byId("rename").hidden = byId("export").hidden = !this.view.position;
    byId("stop").hidden = !running;
    setText(byId("status"), this.#offline ? "Reconnecting…" : status);
    showQuestions(questions, queued, (decisions) => this.act({ do: "decide", decisions }));
    showNotice(isIdle ? notice : null);
    byId("turn").hidden = !(isIdle && last) || questions.length > 0;
    byId("retry").hidden = this.#items.get(last) === [...this.#items.values()].at(-1);
    byId("undo").hidden = !undo;
    setText(byId("undo").lastChild, undo || "Undo");
    byId("redo").hidden = !redo;
    setText(byId("report"), (isIdle && report) || "");
  }

  #unsentNodes() {
    const shown = new Set([...this.#items.values()].map(({ item }) => item.id));
    const messages = [...this.#justSaved, ...messagesFor(this.thread)].filter(({ id }) => !shown.has(id));
    const nodes = messages.map(({ id, text, files, delayed }) => {
      const remark = delayed ? "Not sent yet. It will go when the server can be reached." : "";
      const item = { kind: "user", text, files: files.map(({ name }) => ({ name })), remark };
      return [id, draw(this.#unsent.get(id), item, this.thread)];
    });
    this.#unsent = new Map(nodes);
    this.#justSaved = this.#justSaved.filter(({ id }) => !shown.has(id));
    return [...this.#unsent.values()];
  }

  #announce(before) {
    const { questions, running, notice } = this.view;
    const isNew = ({ id }) => !before.questions.some((other) => other.id === id);
    if (questions.length && questions.length !== before.questions.length) byId("announcer").textContent = describe(questions);
    else if (before.running && !running && !notice && !questions.length) byId("announcer").textContent = "The answer is complete.";
    else if (running && !before.running) byId("announcer").textContent = "";
    // The card takes the focus and not its button, so that a stray key approves nothing.
    if (questions.some(isNew) && document.activeElement === byId("prompt") && !byId("prompt").value) {
      byId("cards").firstElementChild.focus({ preventScroll: true });
    }
  }
}

export function showNotice(notice) {
  const node = byId("notice");
  node.hidden = !notice;
  node.classList.toggle("error", Boolean(notice?.error));
  setText(node.querySelector("p"), notice?.text ?? "");
  node.querySelector("details").hidden = !notice?.detail;
  setText(node.querySelector("pre"), notice?.detail ?? "");
  Object.assign(byId("continue"), { hidden: !notice?.action, textContent: notice?.action ?? "" });
}

function describeUsage(usage) {
  if (!usage?.tokens) return "";
  const { cost } = usage;
  const tokens = `${usage.tokens.toLocaleString()} tokens`;
  return cost ? `${tokens} · $${cost < 0.1 ? cost.toPrecision(2) : cost.toFixed(2)}` : tokens;
}
