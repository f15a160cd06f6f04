// Which windows may keep a connection open. Over HTTP/1.1 a browser has six for a site, and anything more waits.
// So the windows that were used last have a stream each, and the others ask now and then.

import { newId } from "./server.js";

const MOST_STREAMS = 3;
const ASKING_MS = 700;

const id = newId();
const channel = new BroadcastChannel("treadle windows");
const usedSince = new Set(); // the windows in sight that were used after this one

/** It tells when `mayStream` has a `change`. */
export const turns = new EventTarget();
export const mayStream = () => usedSince.size < MOST_STREAMS;
export const untilNextAsk = () => new Promise((resolve) => setTimeout(resolve, ASKING_MS));

function note(change) {
  const before = mayStream();
  change();
  if (mayStream() !== before) turns.dispatchEvent(new Event("change"));
}

function announce(inSight) {
  channel.postMessage({ id, inSight });
  if (inSight) note(() => usedSince.clear());
}

channel.onmessage = ({ data }) => note(() => (data.inSight ? usedSince.add(data.id) : usedSince.delete(data.id)));
for (const event of ["pageshow", "focus", "visibilitychange"]) addEventListener(event, () => announce(!document.hidden));
addEventListener("pagehide", () => announce(false));
