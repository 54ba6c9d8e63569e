// The list of conversations, with search, renaming, export and deletion.
import { byId, element, iconButton, redraw } from "../base/dom.js";
import { messageOf, notify, warn } from "../base/notices.js";
import { count } from "../base/quantities.js";
import { lastActive, showBranch, touch } from "./conversation.js";
import { addConversations, allConversations, deleteConversation, saveConversation } from "./store.js";
import { search } from "./search.js";
import { exportOne } from "./transfer.js";

/** @typedef {import("./conversation.js").Conversation} Conversation */
/** @typedef {import("./search.js").Match} Match */

const MAX_LISTED = 300;

const list = byId("conversations", HTMLElement);
const query = byId("search", HTMLInputElement);
let openId = "";
let isRenaming = false;
let renamings = 0; // counted to force a redraw, which removes the rename's input from the list

/** @param {number} time */
function periodOf(time) {
  if (time === 0) return "Undated";
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - time) / 86_400_000);
  if (days <= 1) return days <= 0 ? "Today" : "Yesterday";
  return days <= 7 ? "Last 7 days" : new Date(time).toLocaleDateString("en", { month: "long", year: "numeric" });
}

/** @param {Conversation} conversation */
async function remove(conversation) {
  try {
    await deleteConversation(conversation.id);
    notify(`Deleted “${conversation.title}”.`, { label: "Undo", act: () => addConversations([conversation]) });
  } catch (error) {
    warn(`The browser could not delete “${conversation.title}”. ${messageOf(error)}`);
  }
}

/** @param {Conversation} conversation */
function rename(conversation) {
  const field = element("input", { "aria-label": "Title", value: conversation.title, maxlength: "200" });
  /** @param {string} title */
  const finish = (title) => {
    if (!isRenaming) return;
    isRenaming = false;
    ++renamings;
    conversation.title = title.trim() || conversation.title;
    touch(conversation);
    // The list cannot be redrawn from within the blur that removing the field would cause.
    queueMicrotask(() => saveConversation(conversation));
  };
  field.addEventListener("blur", () => finish(field.value));
  field.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "Escape")) return;
    event.preventDefault();
    finish(event.key === "Enter" ? field.value : "");
    queueMicrotask(() => linkTo(conversation.id)?.focus());
  });
  linkTo(conversation.id)?.parentElement?.replaceChildren(field);
  isRenaming = true;
  field.select();
  field.focus();
}

/** @param {string} id */
const linkTo = (id) => [...list.querySelectorAll("a")].find((link) => link.dataset.id === id);

/** @param {Match} match */
function row({ conversation, message, excerpt }) {
  const { id, title } = conversation;
  const link = element(
    "a",
    { href: `#/chat/${id}`, "data-id": id, title, "aria-current": id === openId && "page" },
    element("span", { dir: "auto" }, title),
    excerpt && element("small", {}, excerpt[0], element("mark", {}, excerpt[1]), excerpt[2]),
  );
  link.addEventListener("click", () => {
    if (!message) return;
    showBranch(conversation, message);
    saveConversation(conversation);
  });
  const actions = [
    iconButton("edit", "Rename", () => rename(conversation)),
    iconButton("export", "Export", () => exportOne(conversation)),
    iconButton("delete", "Delete", () => remove(conversation)),
  ];
  return element("div", { class: "row" }, link, element("span", { class: "actions" }, ...actions));
}

/** @param {Match[]} matches */
function rows(matches) {
  if (matches.length === 0) {
    return [element("p", {}, query.value.trim() ? "Nothing matches." : "Conversations are kept in this browser only.")];
  }
  const shown = matches.slice(0, MAX_LISTED);
  const periods = shown.map(({ conversation }) => periodOf(lastActive(conversation)));
  return [
    ...shown.flatMap((match, index) => [
      periods[index] !== periods[index - 1] && element("h2", {}, periods[index]),
      row(match),
    ]),
    matches.length > shown.length && element("p", {}, `Search to find ${count(matches.length - shown.length)} more.`),
  ];
}

/** @param {string} id  of the open conversation, if any */
export function drawSidebar(id) {
  openId = id;
  if (isRenaming) return;
  const matches = search(allConversations(), query.value);
  const focused = list.contains(document.activeElement) && document.activeElement?.getAttribute("data-id");
  const looks = matches
    .slice(0, MAX_LISTED)
    .map(({ conversation, excerpt }) => [
      conversation.id,
      conversation.title,
      periodOf(lastActive(conversation)),
      excerpt,
    ]);
  redraw(list, [looks, id, query.value, matches.length, renamings], () => rows(matches));
  if (focused) linkTo(focused)?.focus();
}

query.addEventListener("input", () => drawSidebar(openId));
query.addEventListener("keydown", (event) => {
  if (event.key === "Enter") list.querySelector("a")?.click();
});
