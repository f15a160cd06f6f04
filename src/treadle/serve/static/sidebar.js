// The list of saved chats. On a narrow screen it slides over the chat.

import { byId, complain, fromTemplate, keepingFocus, setList, setText } from "./dom.js";
import { explain, request } from "./server.js";
import { firstMessages } from "./unsent.js";

const PAGE = 200;
const narrow = matchMedia("(width <= 48rem)");
let limit = PAGE;
let listings = 0;
let saved = [];
let open = "";

// With no slash, it would pass for a link to a part of the page.
export const link = (thread) => `#/${new URLSearchParams({ thread })}`;

export const isOver = () => document.body.classList.contains("listing");

/** While it is over the chat, nothing beneath it can be pressed. */
export function slide(over) {
  over &&= narrow.matches;
  if (over === isOver()) return;
  document.body.classList.toggle("listing", over);
  byId("main").inert = byId("menu").ariaExpanded = over;
  byId(over ? "close-list" : "menu").focus();
}

export async function list(openThread = open) {
  open = openThread;
  show();
  const listing = ++listings;
  const found = await request("GET", "chats", { search: byId("search").value, limit })
    .then((response) => response.json())
    .catch(() => null); // The open chat reports a lost connection.
  if (!found || listing !== listings) return;
  saved = found;
  show();
}

export function clear() {
  saved = [];
  listings++;
  show();
}

function show() {
  const chats = new Map(firstMessages().map(({ thread, text }) => [thread, text.slice(0, 80) || "Untitled"]));
  for (const { thread, title } of saved) chats.set(thread, title);
  keepingFocus(
    () => {
      setList(byId("chats"), [...chats], ([thread]) => thread, () => fromTemplate("chat-row"), showRow);
      byId("older").hidden = saved.length < limit;
    },
    () => byId("new-chat"),
  );
  setText(byId("no-chats"), chats.size ? "" : byId("search").value ? "No chat matches." : "No chats yet.");
}

function showRow({ children: [anchor, remove] }, [thread, title]) {
  Object.assign(anchor, { href: link(thread), title, ariaCurrent: thread === open, onclick: () => slide(false) });
  setText(anchor, title);
  remove.ariaLabel = `Delete ${title}`;
  remove.onclick = async () => {
    if (!confirm(`Delete “${title}” for good?`)) return;
    try {
      await request("DELETE", "chat", { thread });
      dispatchEvent(new CustomEvent("deleted", { detail: thread }));
    } catch (error) {
      slide(false);
      complain(explain(error));
    }
  };
}

byId("menu").onclick = () => slide(true);
byId("scrim").onclick = byId("close-list").onclick = () => slide(false);
narrow.onchange = () => slide(false);
byId("search").oninput = () => list();
byId("search").onkeydown = async ({ key, isComposing }) => {
  if (key !== "Enter" || isComposing) return;
  await list();
  byId("chats").querySelector("a")?.click();
};
byId("older").onclick = () => {
  limit += PAGE;
  list();
};
