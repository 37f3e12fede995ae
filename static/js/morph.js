// Brings an element up to date in place, so that focus, selection, open folds and typed text survive.

const FIELDS = "input:not([type=hidden]), textarea, select";

function keep(old, fresh) {
  // `data-keep` names a version: while it stays the same, what is inside belongs to the reader.
  return old.hasAttribute("data-keep") && old.dataset.keep === fresh.dataset.keep;
}

function alike(old, fresh) {
  return old.nodeName === fresh.nodeName && old.id === fresh.id && old.dataset?.keep === fresh.dataset?.keep;
}

function copyAttributes(old, fresh) {
  const names = new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()]);
  for (const readers of ["open", "inert"]) names.delete(readers);
  for (const name of names) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
}

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (keep(old, fresh)) return;
  copyAttributes(old, fresh);
  if (old.matches(FIELDS)) return;
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let position = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = position;
    while (match && !alike(match, child)) match = child.id ? match.nextSibling : null;
    if (!match) {
      old.insertBefore(child, position);
      continue;
    }
    while (position !== match) position = removeAndAdvance(position);
    morph(match, child);
    position = match.nextSibling;
  }
  while (position) position = removeAndAdvance(position);
}

function removeAndAdvance(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
