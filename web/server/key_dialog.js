// Asks for the API key, and tries it before it closes.
import { part } from "../base/dom.js";
import { warn } from "../base/notices.js";
import { preference, setPreference } from "../base/preferences.js";
import { refreshModels, server } from "./models.js";

const dialog = part("key-dialog", HTMLDialogElement);
const field = part("key", HTMLInputElement);
const problem = part("key-problem", HTMLElement);

export function askForKey() {
  if (dialog.open) return;
  field.value = preference("key");
  problem.textContent = "";
  dialog.showModal();
}

part("key-form", HTMLFormElement).addEventListener("submit", async (event) => {
  event.preventDefault();
  const key = field.value.trim();
  // Anything else cannot go in a header.
  if (!/^[ -~]*$/.test(key)) {
    problem.textContent = "A key has only ASCII letters, digits and punctuation.";
    return;
  }
  if (!setPreference("key", key)) warn("The browser cannot store the key, so it lasts only until you close this page.");
  await refreshModels();
  if (key && server.needsKey) problem.textContent = "The server does not accept this key.";
  else dialog.close();
});
part("key-cancel", HTMLButtonElement).addEventListener("click", () => dialog.close());
