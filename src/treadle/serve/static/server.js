// Requests to the server. Addresses are relative, so the page works under any path.

// The token stays in the address. A cookie would go to every other port on this host too.
export const token = new URLSearchParams(location.search).get("token");

/** Whom this page was made for. Every request says so, and is refused if somebody else has signed in. */
export const { user } = document.body.dataset;

const SILENCE_MS = 40_000; // Two of the server's heartbeats have been missed.
const LONGEST_WAIT_MS = 4000;

/** The server said no, so asking again will not help. */
export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const explain = (error) => (error instanceof Refused ? error.message : "The server cannot be reached.");

export function address(path, parameters = {}) {
  return `./${path}?${new URLSearchParams({ ...parameters, page_user: user, ...(token && { token }) })}`;
}

export async function request(method, path, parameters, { body, signal } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  const response = await fetch(address(path, parameters), { method, headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  if ([502, 503, 504].includes(response.status)) throw new Error("The gateway failed.");
  const reason = response.status === 413 ? "That is too large to send." : await response.text();
  if (response.status === 401) dispatchEvent(new CustomEvent("signedout", { detail: reason }));
  throw new Refused(reason, response.status);
}

export const act = (thread, body) => request("POST", "act", { thread }, { body });

/** The events of a response, as they arrive. It throws if the connection goes silent. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let silent = false;
  const hangUp = () => reader.cancel().catch(() => {});
  try {
    while (true) {
      const watchdog = setTimeout(() => ((silent = true), hangUp()), SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
      if (silent) throw new Error("The connection went silent.");
      if (done) return;
      const lines = value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop();
      for (const line of lines) {
        if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
      }
    }
  } finally {
    hangUp();
  }
}

/** Wait before the next try: longer after each failure, and no longer once the network is back. */
export function backOff(failures) {
  return new Promise((resolve) => {
    setTimeout(resolve, Math.min(125 * 2 ** failures, LONGEST_WAIT_MS));
    addEventListener("online", resolve, { once: true });
  });
}

/** crypto.randomUUID is missing on a site that is served over plain HTTP. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
