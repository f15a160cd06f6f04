// Requests to the server. Addresses are relative, so the page works under any path.

// The token stays in the address. A cookie would go to every other port on this host too.
const token = new URLSearchParams(location.search).get("token");

const SILENCE_MS = 40_000; // Two of the server's heartbeats have been missed.

/** The server said no, so asking again will not help. */
export class Refused extends Error {}

export function address(path, parameters = {}) {
  return `./${path}?${new URLSearchParams(token ? { ...parameters, token } : parameters)}`;
}

export async function request(method, path, parameters, { body, signal } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  const response = await fetch(address(path, parameters), { method, headers, body: JSON.stringify(body), signal });
  if (response.ok) return response;
  const gatewayFailed = [502, 503, 504].includes(response.status);
  throw new (gatewayFailed ? Error : Refused)(await response.text());
}

/** The AG-UI events of a response, as they arrive. They end early if the connection goes silent. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const hangUp = () => reader.cancel().catch(() => {});
  let unfinished = "";
  try {
    while (true) {
      const watchdog = setTimeout(hangUp, SILENCE_MS);
      const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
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

/** crypto.randomUUID is missing on a site that is served over plain HTTP. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
