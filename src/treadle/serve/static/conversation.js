// Draws a chat's messages from AG-UI events.

import { callCard, showArguments, showResult } from "./cards.js";
import { element, fromTemplate, markup } from "./dom.js";

/** An answer: blocks that are settled, then a tail that the server renders again as it grows. */
class Answer {
  node = element("div", { className: "answer", dir: "auto" });
  #tail = [];
  #unformatted = element("span", { className: "unformatted" });

  constructor() {
    this.node.append(this.#unformatted);
  }

  /** Text shows at once, and is replaced when its Markdown has been rendered. */
  append(text) {
    this.#unformatted.append(text);
  }

  format({ whole, settled = "", tail = "", rest = "" }) {
    for (const node of [this.#unformatted, ...this.#tail]) node.remove();
    if (whole !== undefined) return this.node.replaceChildren(markup(whole));
    const fragment = markup(tail);
    this.#tail = [...fragment.childNodes];
    this.#unformatted.textContent = rest;
    const end = lastBlock(fragment);
    this.node.append(markup(settled), fragment);
    (end ?? this.node).append(this.#unformatted);
  }
}

const remark = (kind, textContent) => element("p", { className: `remark ${kind}`, textContent });

/** The innermost block in which a tail's text goes on. */
function lastBlock(fragment) {
  return [...fragment.querySelectorAll("p, li, th, td, pre > code, h1, h2, h3, h4, h5, h6")].at(-1);
}

export class Conversation {
  #root;
  #thread;
  #answers = new Map();
  #thoughts = new Map();
  #calls = new Map();

  constructor(root, thread) {
    this.#root = root;
    this.#thread = thread;
    root.replaceChildren();
  }

  apply(event) {
    switch (event.type) {
      case "MESSAGES_SNAPSHOT":
        return this.#replace(event.messages);
      case "TEXT_MESSAGE_START":
        return this.#addAnswer(event.messageId);
      case "TEXT_MESSAGE_CONTENT":
        return this.#answers.get(event.messageId).append(event.delta);
      case "REASONING_MESSAGE_START":
        return this.#addThought(event.messageId);
      case "REASONING_MESSAGE_CONTENT":
        return this.#thoughts.get(event.messageId).append(event.delta);
      case "TOOL_CALL_START":
        return this.#addCall(event.toolCallId, event.toolCallName, event.metadata);
      case "TOOL_CALL_ARGS":
        return showArguments(this.#calls.get(event.toolCallId), event.delta);
      case "TOOL_CALL_RESULT":
        return showResult(this.#calls.get(event.toolCallId), this.#thread, event);
      case "CUSTOM":
        if (event.name === "html") this.#answers.get(event.value.messageId).format(event.value);
    }
  }

  add(message) {
    switch (message.role) {
      case "user":
        return this.#addPrompt(message);
      case "reasoning":
        return message.content && this.#addThought(message.id).append(message.content);
      case "tool":
        return showResult(this.#calls.get(message.toolCallId), this.#thread, message);
      case "assistant":
        if (message.content) this.#addAnswer(message.id).format({ whole: message.metadata.html });
        if (message.metadata?.partial) this.#root.append(remark("partial", "This answer is not complete."));
        for (const { id, function: call, metadata } of message.toolCalls ?? []) {
          showArguments(this.#addCall(id, call.name, metadata), call.arguments);
        }
    }
  }

  #replace(messages) {
    this.#root.replaceChildren();
    for (const message of messages) this.add(message);
  }

  #addPrompt({ content, metadata }) {
    const node = element("div", { className: "user", dir: "auto" });
    for (const { text, source } of typeof content === "string" ? [{ text: content }] : content) {
      node.append(text ?? element("img", { src: `data:${source.mimeType};base64,${source.value}`, alt: "Your image" }));
    }
    this.#root.append(node);
    if (metadata?.rejected) this.#root.append(remark("rejected", "This message was rejected, and is left out."));
  }

  #addAnswer(id) {
    const answer = new Answer();
    this.#answers.set(id, answer);
    this.#root.append(answer.node);
    return answer;
  }

  #addThought(id) {
    if (this.#thoughts.get(id)?.isConnected) return this.#thoughts.get(id);
    const text = this.#root.appendChild(fromTemplate("reasoning")).querySelector(".text");
    this.#thoughts.set(id, text);
    return text;
  }

  #addCall(id, name, metadata) {
    // A card outlasts a snapshot, so that it stays open and its pictures stay loaded.
    if (!this.#calls.has(id)) this.#calls.set(id, callCard(name));
    const parent = this.#calls.get(metadata?.parentToolCallId) ?? this.#root;
    return parent.appendChild(this.#calls.get(id));
  }
}
