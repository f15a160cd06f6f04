// Small helpers for building the page. Text is only ever set as text, but for `showBlocks`.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export const element = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

export const hasTouchOnly = () => matchMedia("(pointer: coarse)").matches;

/** Only the part that differs is replaced, so a selection in the rest stays. */
export function setText(node, text) {
  const old = node.nodeType === Node.TEXT_NODE ? node : node.firstChild;
  if (!old || !text) return void (node.textContent = text);
  const before = old.data;
  if (before === text) return;
  let same = 0;
  while (same < before.length && before[same] === text[same]) same++;
  old.replaceData(same, before.length - same, text.slice(same));
}

/** Give `parent` these children. One that stays is not moved, so it keeps its focus and selection. */
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = next.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

/** One child for each value. `make` is called only for a key that `parent` has no child for. */
export function setList(parent, values, key, make, update = () => {}) {
  const known = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const nodes = values.map((value) => {
    const node = known.get(key(value)) ?? make(value);
    node.dataset.key = key(value);
    update(node, value);
    return node;
  });
  setChildren(parent, nodes);
}

// The content security policy lets no other code turn a string into elements.
const asIs = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("markdown", asIs) ?? asIs;

/** Show the HTML that the server rendered from Markdown, in place of the children from `start` on. */
export function showBlocks(parent, blocks, start = 0) {
  patchChildren(parent, element("template", { innerHTML: policy.createHTML(blocks.join("")) }).content, start);
}

function patchChildren(parent, model, start = 0) {
  let old = parent.childNodes[start];
  for (const node of [...model.childNodes]) {
    const next = old?.nextSibling;
    if (!old) parent.append(node);
    else if (old.nodeType === Node.TEXT_NODE && node.nodeType === Node.TEXT_NODE) setText(old, node.data);
    else if (old.isEqualNode(node));
    else if (old.cloneNode().isEqualNode(node.cloneNode())) patchChildren(old, node);
    else old.replaceWith(node);
    old = next;
  }
  for (let next; old; old = next) {
    next = old.nextSibling;
    old.remove();
  }
}

/** Change the page. If that takes away what had the focus, `heir` gives what gets it. */
export function keepingFocus(change, heir = messageBox) {
  const focused = document.activeElement;
  change();
  if (focused !== document.body && !focused.checkVisibility()) heir().focus({ preventScroll: true });
}

/** On a phone, the focus in the box would raise the keyboard over the answer. */
export const messageBox = () => byId(hasTouchOnly() ? "scroller" : "prompt");

export async function copy(text, button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // A site that is served over plain HTTP has only the old way.
    const fill = (event) => (event.clipboardData.setData("text/plain", text), event.preventDefault());
    addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
  byId("announcer").textContent = "Copied.";
}

/** Say why something that the person did had no effect. With no text, stop saying it. */
export function complain(text = "") {
  byId("problem").textContent = text;
}
