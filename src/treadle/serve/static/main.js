// Wires up the page: the message box, the list of saved chats, and which chat is open.

import { Chat } from "./chat.js";
import { byId, fromTemplate } from "./dom.js";
import { newId, request } from "./server.js";

const prompt = byId("prompt");
const scroller = byId("scroller");
let chat;
let atBottom = true;
let listings = 0;

const link = (thread) => `#${new URLSearchParams({ thread })}`;
const draftKey = () => `draft ${location.pathname} ${location.hash}`;

/** The address names the open chat, so that reload, Back and bookmarks work. */
function openChat() {
  const thread = new URLSearchParams(location.hash.slice(1)).get("thread");
  chat?.close();
  chat = new Chat(thread || newId(), listChats);
  atBottom = true;
  byId("heading").textContent = "New chat";
  byId("sidebar").togglePopover(false);
  prompt.value = sessionStorage.getItem(draftKey()) ?? "";
  fitPrompt();
  if (matchMedia("(pointer: fine)").matches) prompt.focus();
  if (thread) chat.load();
  listChats();
}

function newChat() {
  history.pushState(null, "", location.pathname + location.search);
  openChat();
}

async function listChats() {
  const listing = ++listings;
  const saved = await request("GET", "chats", { search: byId("search").value })
    .then((response) => response.json())
    .catch(() => null); // The open chat reports a lost connection.
  if (!saved || listing !== listings) return;
  const focused = document.activeElement.closest("#chats li")?.firstElementChild.hash;
  byId("chats").replaceChildren(...saved.map(chatRow));
  [...byId("chats").querySelectorAll("a")].find((anchor) => anchor.hash === focused)?.focus();
  const open = saved.find(({ thread }) => thread === chat.thread);
  if (open) byId("heading").textContent = open.title;
}

function chatRow({ thread, title }) {
  const row = fromTemplate("chat-row");
  const [anchor, remove] = row.children;
  Object.assign(anchor, { href: link(thread), textContent: title, title, ariaCurrent: thread === chat.thread });
  anchor.addEventListener("click", () => byId("sidebar").togglePopover(false));
  remove.ariaLabel = `Delete ${title}`;
  remove.onclick = async () => {
    if (!confirm(`Delete “${title}” for good?`)) return;
    try {
      await request("DELETE", "chat", { thread });
    } catch (error) {
      return alert(error.message);
    }
    if (thread === chat.thread) newChat();
    else listChats();
  };
  return row;
}

function fitPrompt() {
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = prompt.value.toWellFormed();
  if (chat.busy || !text.trim()) return;
  prompt.value = "";
  prompt.oninput();
  history.replaceState(null, "", link(chat.thread));
  atBottom = true;
  chat.send(text);
};

prompt.oninput = () => {
  fitPrompt();
  sessionStorage.setItem(draftKey(), prompt.value);
};

prompt.onkeydown = (event) => {
  // Enter also confirms a character in an input method, which Safari reports only by its key code.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  byId("composer").requestSubmit();
};

addEventListener("keydown", (event) => {
  const inSidebar = byId("sidebar").matches(":popover-open, :focus-within");
  if (event.key === "Escape" && chat.busy && !inSidebar && !event.isComposing) chat.stop();
});

// New text is followed only while the reader has not scrolled up.
let lastTop = 0;
scroller.onscroll = () => {
  if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24) atBottom = true;
  else if (scroller.scrollTop < lastTop) atBottom = false;
  lastTop = scroller.scrollTop;
};
new ResizeObserver(() => atBottom && scroller.scrollTo(0, scroller.scrollHeight)).observe(byId("column"));

byId("stop").onclick = () => chat.stop();
byId("new-chat").onclick = newChat;
byId("search").oninput = listChats;
addEventListener("hashchange", openChat);
openChat();
