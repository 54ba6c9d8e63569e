// Lets the modules that hold state tell the views about a change, without knowing them.

export function createSignal() {
  /** @type {(() => void)[]} */
  const listeners = [];
  return {
    /** @param {() => void} listener */
    listen(listener) {
      listeners.push(listener);
    },
    emit() {
      for (const listener of listeners) listener();
    },
  };
}
