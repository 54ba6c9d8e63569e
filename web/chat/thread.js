// The open conversation's path of messages. It follows a growing reply until the user scrolls away from its end.
import { arrange, element, part, redraw } from "../base/dom.js";
import { count } from "../base/quantities.js";
import { pathTo } from "../conversations/conversation.js";
import { modelFor } from "../server/models.js";
import { MessageView } from "./message.js";
import { chat } from "./open.js";
import { runIn } from "./replies.js";

const scroller = part("scroller", HTMLElement);
const thread = part("thread", HTMLElement);
const toEnd = part("to-end", HTMLButtonElement);

/** @type {Map<import("../conversations/conversation.js").Message, MessageView>} */
let views = new Map();
let shownId = "";
/** @type {import("./replies.js").Run | undefined} */
let shownRun;
let follows = true;
let lastTop = 0;

const distanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;

function keepPlace() {
  if (follows) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  toEnd.hidden = distanceToEnd() < 80;
}

function drawWelcome() {
  const model = modelFor(chat.conversation.model);
  const context = model?.context ? `, with a context of ${count(model.context)} tokens` : "";
  part("welcome", HTMLElement).hidden = views.size > 0;
  part("welcome-detail", HTMLElement).textContent = model ? `${model.id}${context}` : "";
}

/** It steers every reply, and a new conversation may have inherited it, so it is not hidden in the settings. */
function drawSystemPrompt() {
  const shown = part("shown-system", HTMLButtonElement);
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
  arrange(
    thread,
    [...views.values()].map((view) => view.element),
  );
  if (hadFocus && !thread.contains(document.activeElement)) scroller.focus({ preventScroll: true });
  drawSystemPrompt();
  drawWelcome();

  const run = runIn(conversation);
  const isNew = conversation.id !== shownId || (run && run !== shownRun);
  [shownId, shownRun] = [conversation.id, run];
  if (!isNew) return;
  follows = true;
  keepPlace();
}

export function editLastQuestion() {
  follows = false;
  [...views.values()]
    .filter(({ message }) => message.role === "user")
    .pop()
    ?.edit();
}

scroller.addEventListener("scroll", () => {
  if (distanceToEnd() < 4) follows = true;
  else if (scroller.scrollTop < lastTop) follows = false;
  lastTop = scroller.scrollTop;
  toEnd.hidden = follows || distanceToEnd() < 80;
});
// What the user unfolds or switches to must stay where it is. This comes before the action, which may start a reply.
thread.addEventListener(
  "click",
  ({ target }) => {
    if (target instanceof Element && target.closest("summary, .actions")) follows = false;
  },
  { capture: true },
);
toEnd.addEventListener("click", () => {
  follows = true;
  keepPlace();
  scroller.focus();
});
const sizes = new ResizeObserver(keepPlace);
sizes.observe(thread);
sizes.observe(scroller);
