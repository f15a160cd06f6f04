// New text is followed only while the reader has not scrolled up.

import { byId, keepingFocus } from "./dom.js";

const scroller = byId("scroller");
let following = true;
let lastTop = 0;

function follow(yes) {
  following = yes;
  keepingFocus(() => (byId("latest").hidden = yes));
}

export function toLatest() {
  follow(true);
  scroller.scrollTo(0, scroller.scrollHeight);
}

scroller.onscroll = () => {
  if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24) follow(true);
  else if (scroller.scrollTop < lastTop) follow(false);
  lastTop = scroller.scrollTop;
};

// What the reader opens, or is selecting, must not slide away.
const isSelecting = () => !getSelection().isCollapsed && byId("messages").contains(getSelection().anchorNode);
byId("messages").addEventListener("click", ({ target }) => target.closest("summary, .more") && (following = false));

const resized = new ResizeObserver(() => {
  if (following && !isSelecting()) toLatest();
  else follow(scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24);
});
resized.observe(byId("column"));
resized.observe(scroller);

byId("latest").onclick = () => {
  getSelection().removeAllRanges();
  toLatest();
};
