// Changes only what differs, so that focus, scroll, selection and half-typed text stay.

/** Makes the children of `old` like those of `fresh`. Elements with an id are matched by it. */
export function morph(old, fresh) {
  const keyOf = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }

  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.pop(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    while (kept instanceof Element && next instanceof Text) next = next.nextSibling;
    if (kept && kept === next) next = next.nextSibling;
    else if (kept && old.moveBefore) old.moveBefore(kept, next);
    else old.insertBefore(kept ?? node, next);
    if (kept) update(kept, node);
  }
}

function update(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (old.dataset.lines && fresh.dataset.lines) {
    old.dataset.lines = fresh.dataset.lines; // All else in a chart is Plotly's.
  } else {
    updateAttributes(old, fresh);
    if ("follow" in old.dataset) follow(old, fresh);
    else if (!old.dataset.part) morph(old, fresh);
  }
}

function updateAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    // A field that was used no longer follows its attribute by itself.
    if (name === "checked" || name === "selected") old[name] = value !== null;
    if (name === "value" && old !== document.activeElement) old.value = value ?? "";
  }
}

/** A log keeps to its end, and holds still while its reader has scrolled up or selected text. */
function follow(old, fresh) {
  const selection = getSelection();
  const isRead = old.scrollHeight - old.scrollTop - old.clientHeight > 24 ||
    (!selection.isCollapsed && old.contains(selection.anchorNode));
  if (isRead) return;
  morph(old, fresh);
  old.scrollTop = old.scrollHeight;
}
