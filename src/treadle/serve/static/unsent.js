// All that the browser keeps: what the server does not have yet. It goes with its user and with its chat.

import { act, backOff, Refused, user } from "./server.js";

const KEY = `treadle ${location.pathname}`;
const stored = JSON.parse(sessionStorage.getItem(KEY));
const { drafts, outbox } = stored?.user === user ? stored : { drafts: {}, outbox: [] };
let isStored = true;
let delivering = false;

/** It tells of a `change` to the outbox, and of each message that is `saved` or `refused`. */
export const news = new EventTarget();
const tell = (type, detail) => news.dispatchEvent(new CustomEvent(type, { detail }));

function store() {
  const withoutFiles = (name, value) => (name === "files" ? [] : value);
  // The files can be too large to keep. A message must not go without them, so its words are kept as a draft.
  const asDrafts = Object.fromEntries(outbox.map(({ thread, text }) => [thread, { text, files: [] }]));
  sessionStorage.removeItem(KEY);
  isStored = put({ user, drafts, outbox });
  if (!isStored) put({ user, drafts: { ...asDrafts, ...drafts }, outbox: [] }, withoutFiles);
}

function put(value, replacer) {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(value, replacer));
    return true;
  } catch {
    return false;
  }
}

/** The draft of a chat that has not begun is under "". */
export const draftOf = (thread) => (Object.hasOwn(drafts, thread) ? drafts[thread] : { text: "", files: [] });

export function keepDraft(thread, draft) {
  if (draft.text || draft.files.length) drafts[thread] = draft;
  else delete drafts[thread];
}

export const messagesFor = (thread) => outbox.filter((message) => message.thread === thread);

export const firstMessages = () => outbox.filter((message) => message.first);

export function post(message) {
  outbox.push(message);
  store();
  tell("change");
  deliver();
}

/** Drop what is kept for one chat or, with no thread, for all. */
export function forget(thread) {
  const goes = (other) => thread === undefined || other === thread;
  for (const other of Object.keys(drafts).filter(goes)) delete drafts[other];
  outbox.splice(0, Infinity, ...outbox.filter((message) => !goes(message.thread)));
  store();
}

/** In order, whichever chat is open. The server hears a message once, however often it comes. */
export async function deliver() {
  if (delivering) return;
  delivering = true;
  for (let failures = 0; outbox.length; ) {
    const [message] = outbox;
    let refusal;
    try {
      await act(message.thread, { do: "send", ...message });
    } catch (error) {
      if (!(error instanceof Refused)) {
        message.delayed = true;
        tell("change");
        await backOff(++failures);
        continue;
      }
      refusal = error;
    }
    failures = 0;
    if (outbox[0] !== message) continue; // It was forgotten meanwhile.
    outbox.shift();
    tell(refusal ? "refused" : "saved", { message, refusal });
    store();
    tell("change");
  }
  delivering = false;
}

// Not at each key, since a draft can hold large files.
addEventListener("pagehide", store);
document.addEventListener("visibilitychange", store);
addEventListener("beforeunload", (event) => {
  store();
  if (!isStored) event.preventDefault();
});
store();
