// An event emitter, through which modules that hold state notify the views without importing them.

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
