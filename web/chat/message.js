// One message of the thread. Each part is redrawn only when it changes, and so keeps its focus and selection.
import { copyButton } from "../base/clipboard.js";
import { button, byId, element, iconButton, redraw } from "../base/dom.js";
import { showBranch, siblingsOf } from "../conversations/conversation.js";
import { MarkdownView } from "../markdown/render.js";
import { server } from "../server/models.js";
import { foldedFile } from "./attachments.js";
import { edit } from "./editor.js";
import { figuresOf, progressOf } from "./figures.js";
import { changeConversation, chat } from "./open.js";
import { continueReply, startReply, streamIn } from "./replies.js";

/** @typedef {import("../conversations/conversation.js").Message} Message */

const ENDINGS = {
  "": "This reply is unfinished.",
  limit: "This reply reached the limit of its length, or of the context.",
  stopped: "Stopped.",
};

/** @type {(id: string, label: string) => void} */
function focusAction(id, label) {
  const action = document.querySelector(`#message-${id} > footer [aria-label="${label}"]`);
  if (action instanceof HTMLElement) action.focus({ preventScroll: true });
}

/** Keeps the focus in the thread when an action removes its own button. */
const focusThread = () => byId("scroller", HTMLElement).focus({ preventScroll: true });

/**
 * @param {Message[]} siblings
 * @param {number} place
 */
function branchSwitch(siblings, place) {
  /** @type {(name: string, label: string, sibling: Message | undefined) => HTMLElement} */
  const step = (name, label, sibling) => {
    const made = iconButton(name, label, () => {
      if (!sibling) return;
      showBranch(chat.conversation, sibling);
      changeConversation({});
      focusAction(sibling.id, label);
    });
    made.ariaDisabled = String(!sibling); // a disabled button could not keep the focus
    return made;
  };
  return element(
    "span",
    { class: "branches" },
    step("previous", "Previous branch", siblings[place - 1]),
    `${place + 1} / ${siblings.length}`,
    step("next", "Next branch", siblings[place + 1]),
  );
}

export class MessageView {
  /** @param {Message} message */
  constructor(message) {
    this.message = message;
    this.answer = new MarkdownView();
    this.thoughts = new MarkdownView();
    this.summary = element("summary");
    this.reasoning = element("details", { class: "reasoning" }, this.summary, this.thoughts.element);
    this.reasoning.addEventListener("toggle", () => this.draw());
    this.status = element("div", { class: "status" });
    this.actions = element("div", { class: "actions" });
    this.figures = element("ul", { class: "figures", "aria-label": "Figures" });

    const isUser = message.role === "user";
    const files = element("div", { class: "chips" }, ...message.attachments.map(foldedFile));
    const parts = isUser
      ? [files, message.content && element("p", { class: "bubble", dir: "auto" }, message.content)]
      : [this.reasoning, this.answer.element, this.status];
    const attributes = { id: `message-${message.id}`, class: message.role, "aria-label": isUser ? "You" : "Reply" };
    this.element = element(
      "article",
      attributes,
      ...parts,
      element("footer", {}, this.actions, !isUser && this.figures),
    );
  }

  edit() {
    if (this.element.classList.contains("editing")) return;
    this.element.classList.add("editing");
    edit(this.message, this.element, () => {
      this.element.classList.remove("editing");
      focusAction(this.message.id, "Edit");
    });
  }

  regenerate() {
    focusThread();
    startReply(chat.conversation, this.message.parent);
  }

  draw() {
    const { message } = this;
    const stream = streamIn(chat.conversation)?.message === message ? streamIn(chat.conversation) : undefined;
    const siblings = siblingsOf(chat.conversation, message);
    const place = siblings.indexOf(message);
    redraw(this.actions, [place, siblings.length, !stream], () => [
      siblings.length > 1 && branchSwitch(siblings, place),
      !stream && copyButton("Copy", () => message.content),
      !stream && iconButton("edit", "Edit", () => this.edit()),
      !stream && message.role === "assistant" && iconButton("regenerate", "Regenerate", () => this.regenerate()),
    ]);
    if (message.role === "user") return;

    this.element.ariaBusy = String(Boolean(stream));
    this.drawReasoning(Boolean(stream) && !message.content);
    this.answer.show(message.content);
    const isLast = chat.conversation.leaf === message.id;
    const state = stream ? [stream.hasText, stream.progress] : [message.ending, message.error, isLast];
    redraw(this.status, state, () => (!stream ? this.ending(isLast) : stream.hasText ? [] : progressOf(stream)));
    const models = server.models.map(({ id }) => id);
    redraw(this.figures, stream ? [] : [message.figures, message.preEncoding, models], () =>
      stream ? [] : figuresOf(message),
    );
  }

  /** @param {boolean} isUnderWay */
  drawReasoning(isUnderWay) {
    const { reasoning } = this.message;
    this.reasoning.hidden = !reasoning.trim();
    const latest = isUnderWay && !this.reasoning.open ? (reasoning.slice(-2000).trimEnd().split("\n").pop() ?? "") : "";
    redraw(this.summary, [isUnderWay, latest], () => [
      isUnderWay ? "Thinking…" : "Reasoning",
      latest && element("small", { "aria-hidden": "true" }, element("span", {}, latest)),
    ]);
    if (this.reasoning.open) this.thoughts.show(reasoning);
  }

  /** @param {boolean} isLast */
  ending(isLast) {
    const { ending, error, content } = this.message;
    if (ending === "complete") return [!content && element("p", {}, "The model wrote no answer.")];
    const goOn = () => {
      focusThread();
      continueReply(chat.conversation, this.message);
    };
    return [
      ending === "failed" ? element("p", { class: "problem" }, error) : element("p", {}, ENDINGS[ending]),
      isLast && (content ? button("Continue", goOn) : button("Try again", () => this.regenerate())),
    ];
  }
}
