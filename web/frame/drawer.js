// Shows and hides the sidebar. On a narrow screen it is a drawer over the page, and closed at first.
import { byId } from "../base/dom.js";
import { preference, setPreference } from "../base/preferences.js";

const narrow = matchMedia("(max-width: 760px)"); // as in frame.css
const sidebar = byId("sidebar", HTMLElement);
const menu = byId("menu", HTMLButtonElement);

/** @param {boolean} isShown */
function show(isShown) {
  document.body.dataset.sidebar = isShown ? "shown" : "hidden";
  menu.ariaExpanded = String(isShown);
  byId("main", HTMLElement).inert = isShown && narrow.matches;
}

const isShown = () => document.body.dataset.sidebar === "shown";
const showAsPreferred = () => show(!narrow.matches && preference("sidebar") !== "hidden");

export const showSidebar = () => show(true);

/** @returns {boolean}  whether it was open */
export function closeDrawer() {
  if (!narrow.matches || !isShown()) return false;
  show(false);
  menu.focus();
  return true;
}

menu.addEventListener("click", () => {
  show(!isShown());
  if (narrow.matches) sidebar.querySelector("a")?.focus();
  else setPreference("sidebar", isShown() ? "" : "hidden");
});
byId("backdrop", HTMLElement).addEventListener("click", closeDrawer);
// A link to the current view fires no hashchange, but must still close the drawer.
sidebar.addEventListener("click", ({ target }) => target instanceof Element && target.closest("a") && closeDrawer());
narrow.addEventListener("change", showAsPreferred);
showAsPreferred();
