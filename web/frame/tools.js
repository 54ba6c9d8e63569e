// The buttons at the foot of the sidebar: the theme, the key, export and import.
import { byId, element, fill, icon, iconButton } from "../base/dom.js";
import { preference, setPreference } from "../base/preferences.js";
import { exportAll, importFile } from "../conversations/transfer.js";
import { askForKey } from "../server/key_dialog.js";

const THEMES = [
  ["", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
];

function themePicker() {
  const options = THEMES.map(([value, name]) =>
    element("option", { value, selected: value === preference("theme") }, name),
  );
  const picker = element("select", { "aria-label": "Theme" }, ...options);
  const apply = () => (document.documentElement.dataset.theme = picker.value);
  picker.addEventListener("change", () => setPreference("theme", apply()));
  apply();
  return element("label", { title: "Theme" }, icon("theme"), picker);
}

export function drawTools() {
  const importer = byId("import-file", HTMLInputElement);
  importer.addEventListener("change", () => {
    const file = importer.files?.[0];
    importer.value = ""; // otherwise choosing the same file again would fire no change event
    if (file) importFile(file);
  });
  fill(byId("tools", HTMLElement), [
    themePicker(),
    iconButton("key", "API key", askForKey),
    iconButton("import", "Import conversations", () => importer.click()),
    iconButton("export", "Export all conversations", exportAll),
  ]);
}
