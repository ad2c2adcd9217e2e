// Text reaches the page only as text nodes, so no name can become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

export function svgElement(tag, attributes = {}) {
  return setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}

export function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Leaves unchanged text alone, so that it can be selected and is not read aloud again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Replaces a node's children only when the items that they show have changed. */
export function setChildren(node, items, build) {
  const key = JSON.stringify(items);
  if (node.shownItems === key) return;
  node.shownItems = key;
  node.replaceChildren(...items.map(build));
}
