// The message box: its text, its attachments, and the edit of the last message.

import { byId, complain, fromTemplate, hasTouchOnly, keepingFocus, setList } from "./dom.js";
import { newId } from "./server.js";
import { draftOf, keepDraft } from "./unsent.js";

const MAX_BYTES = Number(document.body.dataset.maxBytes);
const MAX_FILES = Number(document.body.dataset.maxFiles);

const prompt = byId("prompt");
let thread = ""; // whose draft is shown
let reading = Promise.resolve(); // of the files that are being attached

// An edit is a draft with `replaces`, and with the draft that it has put aside.
export function showDraft(of = thread) {
  thread = of;
  const { text, files, replaces } = draftOf(thread);
  if (prompt.value !== text) prompt.value = text;
  keepingFocus(() => {
    byId("editing").hidden = replaces === undefined;
    setList(byId("attached"), files, ({ id }) => id, chip);
  });
  prompt.style.height = "auto";
  prompt.style.height = `${prompt.scrollHeight}px`;
}

function change(fields, of = thread) {
  keepDraft(of, { ...draftOf(of), ...fields });
  showDraft();
}

export function edit({ text, files }, position) {
  const draft = draftOf(thread);
  const saved = files.map(({ name }, index) => ({ id: newId(), name, index, size: 0, type: "" }));
  change({ text, files: saved, replaces: position, aside: draft.aside ?? draft });
  prompt.focus();
}

function endEdit() {
  keepDraft(thread, draftOf(thread).aside ?? { text: "", files: [] });
  showDraft();
}

/** A message that was refused is a draft again, before whatever has been typed since. */
export function giveBack({ text, files, replaces, keeps = [] }, of) {
  const draft = draftOf(of);
  change({ text: [text, draft.text].filter(Boolean).join("\n\n"), files: [...keeps, ...files, ...draft.files], replaces }, of);
}

/** `send` is given each message that the person sends. */
export function onSend(send) {
  byId("composer").onsubmit = async (event) => {
    event.preventDefault();
    const meant = thread;
    await reading;
    const { text, files, replaces } = draftOf(thread);
    if (thread !== meant || (!text.trim() && !files.length)) return;
    complain();
    endEdit();
    const keeps = files.filter(({ data }) => !data); // Those of the message that is edited are on the server.
    send({ id: newId(), text: text.toWellFormed(), files: files.filter(({ data }) => data), replaces, keeps });
  };
}

function chip(file) {
  const node = fromTemplate("attachment");
  node.querySelector("span").textContent = file.name;
  if (file.type.startsWith("image/")) Object.assign(node.querySelector("img"), { src: `data:${file.type};base64,${file.data}`, hidden: false });
  const onclick = () => change({ files: draftOf(thread).files.filter(({ id }) => id !== file.id) });
  Object.assign(node.querySelector("button"), { ariaLabel: `Remove ${file.name}`, onclick });
  return node;
}

function attach(chosen) {
  const of = thread;
  complain();
  for (const file of [...chosen]) {
    reading = reading.then(async () => {
      const { files } = draftOf(of);
      const { name, size, type } = file;
      if (files.length >= MAX_FILES) return complain(`A message can have ${MAX_FILES} files.`);
      if (files.reduce((sum, each) => sum + each.size, size) > MAX_BYTES) {
        return complain(`${name} is too large. A message's files can be ${MAX_BYTES / 2 ** 20} MB together.`);
      }
      const data = await base64(file).catch(() => complain(`${name} cannot be read. If it is a folder, attach its files.`));
      if (data === "") complain(`${name} is empty.`);
      if (data && (await isDamagedPicture(file))) return complain(`${name} is damaged or incomplete, so it cannot be read.`);
      if (data) change({ files: [...draftOf(of).files, { id: newId(), name: name.toWellFormed(), size, type, data }] }, of);
    });
  }
}

async function isDamagedPicture(file) {
  if (!/^image\/(png|jpeg|gif|webp)$/.test(file.type)) return false;
  return createImageBitmap(file).then((picture) => picture.close(), () => true);
}

function base64(file) {
  return new Promise((resolve, onerror) => {
    const onload = () => resolve(reader.result.split(";base64,")[1] ?? "");
    const reader = Object.assign(new FileReader(), { onload, onerror });
    reader.readAsDataURL(file);
  });
}

prompt.oninput = () => change({ text: prompt.value });

prompt.onkeydown = (event) => {
  // Enter also confirms a character in an input method, which Safari reports only by its key code.
  if (event.isComposing || event.keyCode === 229) return;
  if (event.key === "Escape" && !byId("editing").hidden) {
    event.stopPropagation();
    endEdit();
  }
  // A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || !(event.shiftKey || hasTouchOnly()))) {
    event.preventDefault();
    byId("composer").requestSubmit();
  }
};

byId("cancel-edit").onclick = endEdit;
byId("attach").onclick = () => byId("chooser").click();
byId("chooser").onchange = ({ target }) => {
  attach(target.files);
  target.value = "";
};

prompt.onpaste = (event) => {
  // Cells that are copied from a spreadsheet come as a picture too, and it is their text that is meant.
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
  event.preventDefault();
  attach(files);
};

for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") attach(event.dataTransfer.files);
  });
}
