// Small settings in localStorage. Where the browser refuses to store them, they last until the page is closed.

/** @type {Map<string, string>} */
const unstored = new Map();

// Servers under different paths of one host share the browser's storage, and must not get each other's keys.
/** @param {string} name */
const keyOf = (name) => `samovar:${new URL(".", location.href).pathname}:${name}`;

/**
 * @param {string} name
 * @returns {string}  empty if it was never set
 */
export function preference(name) {
  try {
    return unstored.get(name) ?? localStorage.getItem(keyOf(name)) ?? "";
  } catch {
    return "";
  }
}

/**
 * @param {string} name
 * @param {string} value  empty to forget it
 * @returns {boolean}  whether it was stored
 */
export function setPreference(name, value) {
  try {
    if (value) localStorage.setItem(keyOf(name), value);
    else localStorage.removeItem(keyOf(name));
    unstored.delete(name);
    return true;
  } catch {
    unstored.set(name, value);
    return false;
  }
}
