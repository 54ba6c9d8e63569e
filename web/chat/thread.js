// The open conversation's path of messages. It follows a growing reply until the user scrolls away from its end.
import { byId, element, redraw, syncChildren } from "../base/dom.js";
import { count } from "../base/quantities.js";
import { pathTo } from "../conversations/conversation.js";
import { modelFor } from "../server/models.js";
import { MessageView } from "./message.js";
import { chat } from "./open.js";
import { streamIn } from "./replies.js";

const scroller = byId("scroller", HTMLElement);
const thread = byId("thread", HTMLElement);
const toEnd = byId("to-end", HTMLButtonElement);

/** @type {Map<import("../conversations/conversation.js").Message, MessageView>} */
let views = new Map();
let shownId = "";
/** @type {import("./replies.js").ReplyStream | undefined} */
let shownStream;
let autoScrolls = true;
let lastTop = 0;

const distanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

function updateScroll() {
  if (autoScrolls) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  toEnd.hidden = distanceToEnd() < 80;
}

function drawWelcome() {
  const model = modelFor(chat.conversation.model);
  const context = model?.context ? `, with a context of ${count(model.context)} tokens` : "";
  byId("welcome", HTMLElement).hidden = views.size > 0;
  byId("welcome-detail", HTMLElement).textContent = model ? `${model.id}${context}` : "";
}

/** The system prompt affects every reply, and a new conversation may have inherited it, so the thread shows it. */
function drawSystemPrompt() {
  const shown = byId("shown-system", HTMLButtonElement);
  const text = chat.conversation.settings.system.trim().slice(0, 200);
  shown.hidden = !text;
  redraw(shown, text, () => [element("b", {}, "System"), element("span", { dir: "auto" }, text)]);
}

export function drawThread() {
  const { conversation } = chat;
  const path = pathTo(conversation, conversation.leaf);
  views = new Map(path.map((message) => [message, views.get(message) ?? new MessageView(message)]));
  for (const view of views.values()) view.draw();
  const hadFocus = thread.contains(document.activeElement);
  syncChildren(
    thread,
    [...views.values()].map((view) => view.element),
  );
  if (hadFocus && !thread.contains(document.activeElement)) scroller.focus({ preventScroll: true });
  drawSystemPrompt();
  drawWelcome();

  const stream = streamIn(conversation);
  const isNew = conversation.id !== shownId || (stream && stream !== shownStream);
  [shownId, shownStream] = [conversation.id, stream];
  if (!isNew) return;
  autoScrolls = true;
  updateScroll();
}

export function editLastQuestion() {
  autoScrolls = false;
  [...views.values()]
    .filter(({ message }) => message.role === "user")
    .pop()
    ?.edit();
}

scroller.addEventListener("scroll", () => {
  if (distanceToEnd() < 4) autoScrolls = true;
  else if (scroller.scrollTop < lastTop) autoScrolls = false;
  lastTop = scroller.scrollTop;
  toEnd.hidden = autoScrolls || distanceToEnd() < 80;
});
// Stops auto-scrolling when the user expands something or switches branches. It uses the capture phase, so that an
// action that starts a reply can turn auto-scrolling on again.
thread.addEventListener(
  "click",
  ({ target }) => {
    if (target instanceof Element && target.closest("summary, .actions")) autoScrolls = false;
  },
  { capture: true },
);
toEnd.addEventListener("click", () => {
  autoScrolls = true;
  updateScroll();
  scroller.focus();
});
const sizes = new ResizeObserver(updateScroll);
sizes.observe(thread);
sizes.observe(scroller);
