// Wires up the page: which chat is open, what its buttons do, and the keys.

import { Chat, showNotice } from "./chat.js";
import * as composer from "./composer.js";
import { byId, complain, copy, element, messageBox } from "./dom.js";
import { toLatest } from "./scrolling.js";
import { address, newId, token, user } from "./server.js";
import * as sidebar from "./sidebar.js";
import * as unsent from "./unsent.js";
import { turns } from "./windows.js";

const otherTabs = new BroadcastChannel(`treadle ${location.pathname}`);
let chat;

const threadInAddress = () => new URLSearchParams(location.hash.replace(/^#\/?/, "")).get("thread") ?? "";
const bareAddress = () => location.pathname + location.search;

/** The address names the open chat, so that reload, Back and bookmarks work. */
function openChat() {
  const thread = threadInAddress();
  chat?.close();
  chat = new Chat(thread || newId(), !thread || unsent.messagesFor(thread).some(({ first }) => first));
  chat.addEventListener("change", listEverywhere);
  chat.addEventListener("gone", () => {
    onDeleted(chat.thread);
    complain("That chat has been deleted, or is not yours. This is a new one.");
  });
  chat.follow();
  complain();
  composer.showDraft(thread);
  sidebar.list(thread);
  toLatest();
  if (!sidebar.isOver()) messageBox().focus();
}

function newChat() {
  if (location.hash) history.pushState(null, "", bareAddress());
  sidebar.slide(false);
  openChat();
}

function listEverywhere() {
  sidebar.list();
  otherTabs.postMessage({ user });
}

function onDeleted(thread) {
  unsent.forget(thread);
  if (thread !== chat.thread) return sidebar.list();
  history.replaceState(null, "", bareAddress());
  openChat();
}

/** Make the address, the draft and the list agree on whether the open chat has begun. */
function nameInAddress(thread) {
  history.replaceState(null, "", thread ? sidebar.link(thread) : bareAddress());
  composer.showDraft(thread);
  sidebar.list(thread);
}

composer.onSend((message) => {
  unsent.post({ ...message, thread: chat.thread, first: chat.isNew });
  if (!threadInAddress()) nameInAddress(chat.thread);
  toLatest();
});

unsent.news.addEventListener("change", () => chat.draw());
unsent.news.addEventListener("saved", ({ detail: { message } }) => {
  if (message.thread === chat.thread) chat.saved(message);
  else listEverywhere();
});
unsent.news.addEventListener("refused", ({ detail: { message, refusal } }) => {
  const isOpen = message.thread === chat.thread;
  const neverBegan = isOpen ? chat.isNew : message.first;
  if (refusal.status === 410) onDeleted(message.thread);
  else {
    if (isOpen && neverBegan) {
      composer.giveBack(unsent.draftOf(chat.thread), "");
      unsent.forget(chat.thread);
      nameInAddress("");
    }
    composer.giveBack({ ...message, ...(refusal.status === 409 && { replaces: undefined, keeps: [] }) }, neverBegan ? "" : message.thread);
  }
  complain(refusal.message);
});

addEventListener("deleted", ({ detail: thread }) => {
  onDeleted(thread);
  otherTabs.postMessage({ user, deleted: thread });
});
otherTabs.onmessage = ({ data }) => (data.deleted && data.user === user ? onDeleted(data.deleted) : sidebar.list());

addEventListener("signedout", ({ detail: text }) => {
  chat.close();
  // With a token there is one user, who has only to open the new address.
  if (!token) unsent.forget();
  chat = new Chat(chat.thread, false);
  composer.showDraft();
  sidebar.clear();
  showNotice({ text, error: true, action: "Reload" });
  byId("continue").onclick = () => location.replace(bareAddress());
});

// A browser has few connections for each site, so a tab that is out of sight gives its own up.
document.addEventListener("visibilitychange", () => (document.hidden ? chat.close() : (chat.follow(), sidebar.list())));
turns.addEventListener("change", () => chat.reconnect());
addEventListener("hashchange", openChat);

byId("new-chat").onclick = newChat;
byId("skip").onclick = () => byId("prompt").focus();
byId("stop").onclick = () => chat.stop();
for (const how of ["continue", "retry", "undo", "redo"]) byId(how).onclick = () => chat.goOn(how);
byId("export").onclick = () => element("a", { href: address("export", { thread: chat.thread }), download: "" }).click();
byId("rename").onclick = () => {
  byId("title").value = chat.view.title;
  byId("renaming").showModal();
  byId("title").select();
};
byId("cancel-rename").onclick = () => byId("renaming").close();
byId("renaming").onsubmit = (event) => {
  event.preventDefault();
  byId("renaming").close();
  chat.act({ do: "rename", title: byId("title").value.toWellFormed() });
};

const editLast = () => chat.lastMessage && composer.edit(chat.lastMessage, chat.view.position);
byId("messages").onclick = ({ target }) => {
  if (target.closest(".edit")) editLast();
  if (target.matches(".code .copy")) copy(target.closest(".code").querySelector("code").textContent, target);
};

// The second half of a double click, or a key that is held, would land on whatever has come up meanwhile.
function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && ignore(event), true);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && !event.shiftKey && ignore(event), true);

addEventListener("keydown", (event) => {
  if (event.isComposing || byId("renaming").open) return;
  const command = event.ctrlKey || event.metaKey;
  const key = event.key.toLowerCase();
  const inField = event.target.matches("input, textarea, select");
  if (command && key === "k") {
    sidebar.slide(true);
    byId("search").focus();
  } else if (command && event.shiftKey && key === "o") newChat();
  else if (key === "escape" && sidebar.isOver()) sidebar.slide(false);
  else if (key === "escape" && chat.view.running && !byId("sidebar").contains(event.target)) chat.stop();
  else if (key === "arrowup" && event.target === byId("prompt") && !event.target.value) editLast();
  else {
    // Escape, or typing anywhere else, goes to the box.
    const typing = key.length === 1 && key !== " " && !inField && !command && !event.altKey;
    if (typing || key === "escape") byId("prompt").focus();
    return;
  }
  event.preventDefault();
});

openChat();
unsent.deliver();
otherTabs.postMessage({ user }); // A tab that was opened for somebody else finds that out.
