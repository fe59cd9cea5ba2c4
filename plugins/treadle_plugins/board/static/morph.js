// Brings the page up to date in place, so that focus, selection, folds and whatever was typed all stay.

export const isEdited = (field) =>
  field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;

export const hasTyping = (node) =>
  node instanceof Element && [node, ...node.querySelectorAll("[name]")].some((field) => field.name && isEdited(field));

// A form's own `id` is hidden by its field of that name.
const idOf = (node) => node.getAttribute?.("id");

export function morphChildren(old, fresh) {
  const named = new Map(), unnamed = [];
  for (const child of old.childNodes) {
    if (idOf(child)) named.set(idOf(child), child);
    else unnamed.push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const match = idOf(child) ? named.get(idOf(child)) : takeFirst(unnamed, child.nodeName);
    if (match?.nodeName !== child.nodeName) return child;
    morph(match, child);
    return match;
  });
  const kept = new Set(wanted);
  for (const child of [...old.childNodes]) {
    if (kept.has(child)) continue;
    if (hasTyping(child)) child.setAttribute("data-outdated", "");
    else child.remove();
  }
  let cursor = old.firstChild;
  for (const child of wanted) {
    while (cursor && !kept.has(cursor)) cursor = cursor.nextSibling;
    if (child === cursor) cursor = cursor.nextSibling;
    else old.insertBefore(child, cursor);
  }
}

function takeFirst(nodes, name) {
  const place = nodes.findIndex((node) => node.nodeName === name);
  return place < 0 ? undefined : nodes.splice(place, 1)[0];
}

function morph(old, fresh) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-load")) return; // Its content was fetched apart, and its id names that content.
  if (old.hasAttribute("data-held-by-typing") && hasTyping(old.form)) return; // It says what the words are for.
  // Only defaults are set, and a browser leaves a field alone once a person has changed it.
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}
