// Makes the page match newly rendered HTML. Elements that stay are changed in place, so they keep
// their focus and scroll position. They are matched by id, or else by order.

/** Make the children of `old` match those of `fresh`. */
export function morphChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map(key).filter(Boolean));
  for (const child of [...old.children]) {
    if (key(child) && !wanted.has(key(child))) child.remove();
  }
  let next = old.firstChild;
  for (const node of [...fresh.childNodes]) {
    let match = next;
    while (match && !isSame(match, node)) match = match.nextSibling;
    if (!match || (node.nodeType !== Node.ELEMENT_NODE && match !== next)) {
      old.insertBefore(node, next);
      continue;
    }
    // Moving an element would take its focus away, so what stands before it moves instead.
    while (next !== match) {
      const skipped = next;
      next = next.nextSibling;
      if (key(skipped)) old.append(skipped);
      else skipped.remove();
    }
    next = match.nextSibling;
    morph(match, node);
  }
  while (next) {
    const extra = next;
    next = next.nextSibling;
    extra.remove();
  }
}

// Not `node.id`: a form's field named "id" would hide it.
const key = (node) => node.getAttribute?.("id") ?? "";
const isSame = (one, other) => one.nodeName === other.nodeName && key(one) === key(other);

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  const before = renderedValue(old);
  const isOpenedByUser = old.matches("details, dialog");
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !(isOpenedByUser && name === "open")) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // A script fills these, so they keep their content until it has the new one.
  const isFilledByScript = old.localName.includes("-") || old.matches("[data-findings], [data-load]");
  if (!isFilledByScript || fresh.firstElementChild) morphChildren(old, fresh);
  if (renderedValue(old) !== before) showRenderedValue(old);
}

// What was typed into a field stays, unless the server now renders another value for it.
function renderedValue(field) {
  if (field.matches("select")) {
    return JSON.stringify([...field.options].map((one) => [one.value, one.defaultSelected]));
  }
  return field.matches("input, textarea") ? `${field.defaultChecked} ${field.defaultValue}` : "";
}

function showRenderedValue(field) {
  if (field.matches("select")) {
    for (const option of field.options) option.selected = option.defaultSelected;
  } else if (field.matches("[type=checkbox], [type=radio]")) {
    field.checked = field.defaultChecked;
  } else {
    field.value = field.defaultValue;
  }
}
