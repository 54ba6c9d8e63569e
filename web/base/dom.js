// Builds elements. A string always becomes a text node: nothing in the page parses HTML.

/** @typedef {Node | string | false | null | undefined} Child  A child that is false or missing is left out. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) made.setAttribute(name, value === true ? "" : value);
  }
  return fill(made, children);
}

/**
 * Replaces the children. Unlike a spread into a call, this takes any number of them. Adjacent strings become one node.
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, children) {
  parent.replaceChildren();
  let text = "";
  for (const child of children) {
    if (typeof child === "string") {
      text += child;
    } else if (child) {
      if (text) parent.append(text);
      text = "";
      parent.append(child);
    }
  }
  if (text) parent.append(text);
  return parent;
}

/**
 * Sets the parent's children without touching any that is already in place, so that it keeps focus and selection.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function syncChildren(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @type {WeakMap<Element, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills the parent, unless it was last filled from equal data.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Child[]} draw
 */
export function redraw(parent, data, draw) {
  const key = JSON.stringify([data]);
  if (drawnFrom.get(parent) === key) return;
  drawnFrom.set(parent, key);
  fill(parent, draw());
}

/**
 * An element of index.html. Throws if it is missing or of another class.
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`index.html lacks the ${kind.name} #${id}.`);
  return found;
}

/** @param {string} name  of a symbol in index.html */
export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const picture = document.createElementNS(namespace, "svg");
  picture.setAttribute("aria-hidden", "true");
  picture.appendChild(document.createElementNS(namespace, "use")).setAttribute("href", `#icon-${name}`);
  return picture;
}

/**
 * @param {string} label
 * @param {() => unknown} act
 * @param {string} [style]  a class
 */
export function button(label, act, style) {
  const made = element("button", { type: "button", class: style }, label);
  made.addEventListener("click", act);
  return made;
}

/**
 * @param {string} name  of the icon
 * @param {string} label
 * @param {() => unknown} act
 */
export function iconButton(name, label, act) {
  const made = element("button", { type: "button", class: "icon", "aria-label": label, title: label }, icon(name));
  made.addEventListener("click", act);
  return made;
}

/**
 * Sets CSS variables, for lengths that come from data. The Content-Security-Policy forbids style attributes, but
 * allows `style.setProperty`.
 * @template {HTMLElement} Sized
 * @param {Sized} target
 * @param {Record<string, number>} variables  each becomes a CSS variable, for a style sheet to use
 */
export function withCssVars(target, variables) {
  for (const [name, value] of Object.entries(variables)) target.style.setProperty(`--${name}`, String(value));
  return target;
}

/**
 * Makes a field as tall as its text, up to its max-height.
 * @param {HTMLTextAreaElement} field
 */
export function fitToText(field) {
  field.style.height = "auto";
  if (field.value) field.style.height = `${field.scrollHeight + field.offsetHeight - field.clientHeight}px`;
}

/** A touch screen has no Shift+Enter, and a keyboard that covers half the page whenever a field has the focus. */
export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

/**
 * Whether the key sends a field's text. Safari ends an IME composition with an Enter that only keyCode 229 identifies.
 * @param {KeyboardEvent} event
 */
export function isSendKey(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return false;
  return event.ctrlKey || event.metaKey || !isTouchScreen();
}
