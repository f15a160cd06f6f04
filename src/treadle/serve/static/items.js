// Draws the items of a view: messages, thoughts, answers, calls and files.

import { complain, copy, element, fromTemplate, setList, setText, showBlocks } from "./dom.js";
import { address, explain, request } from "./server.js";

/** Bring `node` up to date with `item`, or make it. */
export function draw(node, item, thread) {
  node ??= fromTemplate(item.kind);
  PAINTERS[item.kind](node, item, thread);
  return node;
}

/** Add to a thought or an answer that is streaming. */
export function grow(node, { blocks, start, text, anew }) {
  if (blocks) return showBlocks(node.querySelector(".answer"), blocks, start);
  const thought = node.querySelector(".text");
  setText(thought, anew ? text : thought.textContent + text);
}

const PAINTERS = {
  user(node, { text, files, remark }, thread) {
    setText(node.querySelector(".user"), text);
    setText(node.querySelector(".remark"), remark);
    showFiles(node.querySelector(".files"), files, thread);
  },

  thought(node, { text, draft }) {
    if (!draft) setText(node.querySelector(".text"), text);
  },

  answer(node, { text, blocks, draft, partial, sources = [] }) {
    if (!draft) showBlocks(node.querySelector(".answer"), blocks);
    node.classList.toggle("draft", Boolean(draft));
    node.querySelector(".partial").hidden = !partial;
    node.querySelector(".actions .copy").onclick = (event) => copy(text, event.currentTarget);
    setList(node.querySelector(".sources"), sources, JSON.stringify, source);
  },

  files: (node, { files }, thread) => showFiles(node, files, thread),

  call(node, call, thread) {
    const part = (name) => node.querySelector(`.${name}`); // Its own come before those of the calls inside it.
    const query = { thread, call: call.id };
    node.dataset.state = call.state;
    setText(part("name"), call.name);
    setText(part("state"), call.words);
    setText(part("gist"), call.arguments.slice(0, 200).trimEnd().replaceAll("\n", " · "));
    setText(part("time"), duration(call.seconds));
    setText(part("arguments"), call.arguments || "None.");
    setText(part("remark"), call.remarks);
    setText(part("output"), call.output);
    part("output").scrollTop = part("output").scrollHeight;
    part("outcome").hidden = !call.result;
    if (!part("result").classList.contains("whole")) {
      setText(part("result"), call.result + (call.more ? "…" : ""));
      part("more").hidden = !call.more;
    }
    part("more").onclick = fetching("result", query, async (response) => {
      setText(part("result"), await response.text());
      part("result").classList.add("whole");
      part("result").focus();
      part("more").hidden = true;
    });

    const inside = node.lastElementChild;
    const [summary, list, all] = inside.children;
    const showNested = (calls, hidden) => {
      setList(list, calls, ({ key }) => key, () => fromTemplate("call"), (child, each) => draw(child, each, thread));
      Object.assign(all, { hidden: !hidden, textContent: `Show the other ${hidden.toLocaleString()}` });
    };
    const count = call.nested.length + call.hidden;
    // A few are shown, and many are folded. After that it is for the reader to say.
    if (count && !inside.dataset.chosen) inside.open = count <= 5;
    inside.hidden = !count;
    summary.onclick = () => (inside.dataset.chosen = true);
    setText(summary, `${count.toLocaleString()} ${count === 1 ? "call" : "calls"} inside: ${call.tally}`);
    showNested(call.nested, call.hidden);
    all.onclick = fetching("calls", query, async (response) => {
      showNested(await response.json(), 0);
      summary.focus({ preventScroll: true });
    });
  },
};

const fetching = (path, query, then) => () => request("GET", path, query).then(then, (error) => complain(explain(error)));

function showFiles(parent, files, thread) {
  setList(parent, files, JSON.stringify, (file) => (file.unsaved ? unsavedFile : fileLink)(file, thread));
}

function fileLink({ name, image, query }, thread) {
  if (!query) return element("span", { className: "chip", textContent: name });
  const href = address("file", { thread, ...query });
  if (!image) return element("a", { className: "chip", href, download: name, textContent: name, ariaLabel: `Download ${name}` });
  const link = element("a", { href, target: "_blank" });
  link.append(element("img", { src: href, alt: name, onerror: () => (link.textContent = `${name} cannot be shown.`) }));
  return link;
}

function unsavedFile(file, thread) {
  const [both, link] = [element("div"), fileLink(file, thread)];
  const textContent = "Download this before it changes. The chat keeps no copy of a file that is over 10 MB or holds a secret.";
  both.append(link, element("p", { className: "remark", textContent }));
  // A browser does not say why a download failed, so the page asks first.
  const download = fetching("file", { thread, ...file.query }, (response) => {
    response.body.cancel();
    element("a", { href: link.href, download: file.name }).click();
  });
  link.onclick = (event) => (event.preventDefault(), download());
  return both;
}

function source({ url, title }) {
  const item = element("li");
  item.append(url ? element("a", { href: url, target: "_blank", rel: "noopener noreferrer", textContent: title }) : title);
  return item;
}

function duration(seconds) {
  if (!seconds) return ""; // It never ran.
  return seconds < 1 ? `${Math.ceil(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}
