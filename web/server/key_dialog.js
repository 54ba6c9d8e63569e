// Asks for the API key, and checks it with the server before the dialog closes.
import { byId } from "../base/dom.js";
import { warn } from "../base/notices.js";
import { preference, setPreference } from "../base/preferences.js";
import { refreshModels, server } from "./models.js";

const dialog = byId("key-dialog", HTMLDialogElement);
const field = byId("key", HTMLInputElement);
const problem = byId("key-problem", HTMLElement);

export function askForKey() {
  if (dialog.open) return;
  field.value = preference("key");
  problem.textContent = "";
  dialog.showModal();
}

byId("key-form", HTMLFormElement).addEventListener("submit", async (event) => {
  event.preventDefault();
  const key = field.value.trim();
  // An HTTP header can hold only printable ASCII.
  if (!/^[ -~]*$/.test(key)) {
    problem.textContent = "A key has only ASCII letters, digits and punctuation.";
    return;
  }
  if (!setPreference("key", key)) warn("The browser cannot store the key, so it lasts only until you close this page.");
  await refreshModels();
  if (key && server.needsKey) problem.textContent = "The server does not accept this key.";
  else dialog.close();
});
byId("key-cancel", HTMLButtonElement).addEventListener("click", () => dialog.close());
