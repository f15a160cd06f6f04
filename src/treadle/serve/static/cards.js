// The parts of the conversation that are not prose: calls, approvals and notices.

import { element, fromTemplate } from "./dom.js";
import { address } from "./server.js";

export function callCard(name) {
  const card = fromTemplate("call");
  card.querySelector(".name").textContent = name;
  return card;
}

export function showArguments(card, json) {
  const text = describe(json);
  card.querySelector(".gist").textContent = text.slice(0, 200).trimEnd().replaceAll("\n", " · ");
  card.querySelector(".arguments").textContent = text || "None.";
}

export function showResult(card, thread, { toolCallId, content, metadata: { failed, seconds, files, remarks } }) {
  if (card.dataset.state !== "open") return;
  card.dataset.state = failed ? "failed" : "done";
  card.querySelector(".mark").ariaLabel = failed ? "Failed" : "Done";
  card.querySelector(".time").textContent = duration(seconds);
  card.querySelector(".result").textContent = content;
  card.querySelector(".remark").textContent = remarks?.join(" ") ?? "";
  const links = files.map((file, index) => fileLink(file, address("file", { thread, call: toolCallId, index })));
  card.querySelector(".files").replaceChildren(...links);
}

function fileLink({ name, image }, href) {
  if (!image) return element("a", { href, download: name, textContent: `Download ${name}` });
  const link = element("a", { href, target: "_blank" });
  const onerror = () => link.replaceWith(element("a", { textContent: `${name} has changed or is gone.` }));
  link.append(element("img", { src: href, alt: name, onerror }));
  return link;
}

/** `decide` is called with the payload that answers the interrupt. */
export function approvalCard({ metadata: { name, preview, isDiff, details, warning } }, decide) {
  const card = fromTemplate("approval");
  card.querySelector(".name").textContent = name;
  card.querySelector(".warning").textContent = warning;
  card.querySelector(".preview").classList.toggle("command", Boolean(preview) && !isDiff);
  const text = [preview, details].filter(Boolean).join("\n") || "No arguments.";
  for (const line of text.split("\n")) {
    const className = (isDiff && { "+": "added", "-": "removed" }[line[0]]) || "";
    card.querySelector(".preview").append(element("span", { className, textContent: `${line}\n` }));
  }
  card.querySelector(".approve").onclick = (event) => {
    // The second half of a double click could land on the next approval, which nobody has read.
    if (event.detail < 2) decide({ approved: true });
  };
  card.onsubmit = (event) => {
    event.preventDefault();
    decide({ approved: false, reason: card.elements.reason.value });
  };
  return card;
}

export function notice(text, { error = false, action, onclick } = {}) {
  const card = fromTemplate("notice");
  card.classList.toggle("error", error);
  card.querySelector("p").textContent = text;
  Object.assign(card.querySelector("button"), { textContent: action, hidden: !action, onclick });
  return card;
}

function duration(seconds) {
  if (!seconds) return ""; // It never ran.
  return seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

function describe(json) {
  // A number keeps its digits: an id can be too long for a JavaScript number.
  const exact = (_, value, parsed) => (typeof value === "number" && parsed ? JSON.rawJSON(parsed.source) : value);
  const indent = (text) => text.replaceAll("\n", "\n    "); // or a line could pass for another argument
  return Object.entries(JSON.parse(json, exact))
    .map(([name, value]) => `${name}: ${typeof value === "string" ? indent(value) : JSON.stringify(value)}`)
    .join("\n");
}
