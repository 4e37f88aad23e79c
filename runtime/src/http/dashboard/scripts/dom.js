// Building and updating elements. Strings only ever become text nodes and attribute values, never markup.

const SVG_TAGS = new Set(["svg", "path", "title"]);

/**
 * @param {string} tag
 * @param {Record<string, string | number | false | null | undefined>} attributes Those that are false or null are left out.
 * @param {Child[]} children
 */
export function element(tag, attributes, ...children) {
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== null && value !== undefined) setAttribute(made, name, String(value));
  }
  made.append(...toNodes(children));
  return made;
}

/**
 * Makes `parent` hold `children`, keeping the nodes that it can: focus, scrolling and what is typed outlive a refresh.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const wanted = toNodes(children);
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) patch(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {string} id An element of index.html. */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id An input, a select or a text area of index.html. */
export function field(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {string} name A job's. */
export function linkTo(name) {
  return `#/${encodeURIComponent(name)}`;
}

/** @param {State} state @param {string} text */
export function badge(state, text = state) {
  return element("span", { class: `state ${state}` }, text);
}

/** @param {number} ratio */
export function bar(ratio) {
  const attributes = { class: "bar", role: "progressbar", "aria-valuenow": Math.floor(ratio * 100) };
  return element("span", attributes, element("span", { style: `width: ${ratio * 100}%` }));
}

/** @param {Child[]} children */
export function quiet(...children) {
  return element("span", { class: "quiet" }, ...children);
}

/** @param {Child[]} children */
function toNodes(children) {
  return children.flatMap((child) => (!child ? [] : typeof child === "string" ? new Text(child) : child));
}

/** @param {Element} old @param {Element} wanted */
function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return;
  for (const name of old.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  render(old, ...wanted.childNodes);
}

/** @param {Element} target @param {string} name @param {string} value */
function setAttribute(target, name, value) {
  // The page's policy forbids the attribute `style`, and allows the property.
  if (name === "style") /** @type {HTMLElement} */ (target).style.cssText = value;
  else target.setAttribute(name, value);
}
