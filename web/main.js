// Starts the page, shows the view that the URL's hash names, and redraws it when the state changes.
import { byId } from "./base/dom.js";
import { warn } from "./base/notices.js";
import { watchCache } from "./cache/view.js";
import { drawComposer, focusComposer, storeDrafts } from "./chat/composer.js";
import { chat, chatChanged, openConversation } from "./chat/open.js";
import { drawPicker } from "./chat/picker.js";
import { isAnyReplyRunning, repliesChanged, replyAdvanced, stopReply } from "./chat/replies.js";
import { showSettings } from "./chat/settings.js";
import { drawThread } from "./chat/thread.js";
import { findConversation, hasUnsavedChanges, loadConversations, storeChanged } from "./conversations/store.js";
import { drawSidebar } from "./conversations/sidebar.js";
import { drawBanners } from "./frame/banners.js";
import { closeDrawer, showSidebar } from "./frame/drawer.js";
import { drawTools } from "./frame/tools.js";
import { keyRefused } from "./server/client.js";
import { askForKey } from "./server/key_dialog.js";
import { modelsChanged, refreshModels, server } from "./server/models.js";

const showsCache = () => location.hash === "#/cache";

function draw() {
  const { id, title } = chat.conversation;
  document.title = [showsCache() ? "Cache" : title, "samovar"].filter(Boolean).join(" · ");
  drawSidebar(showsCache() ? "" : id);
  drawBanners();
  drawPicker();
  drawComposer();
  drawThread();
}

function route() {
  const id = /^#\/chat\/(.+)/.exec(location.hash)?.[1];
  if (id && !findConversation(id)) {
    history.replaceState(null, "", "#/");
    warn("That conversation is not in this browser.");
  }
  byId("chat", HTMLElement).hidden = byId("open-settings", HTMLElement).hidden = showsCache();
  byId("cache", HTMLElement).hidden = !showsCache();
  byId("cache-link", HTMLElement).ariaCurrent = showsCache() ? "page" : null;
  closeDrawer();
  watchCache(showsCache());
  if (showsCache()) {
    draw();
    byId("cache", HTMLElement).focus();
  } else {
    openConversation(id ?? "");
    focusComposer();
  }
}

/** @param {KeyboardEvent} event */
function handleShortcut(event) {
  if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
  const key = event.ctrlKey || event.metaKey ? `${event.shiftKey ? "Shift+" : ""}${event.key.toUpperCase()}` : "";
  if (key === "K") {
    event.preventDefault();
    showSidebar();
    byId("search", HTMLInputElement).select();
  } else if (key === "Shift+O") {
    event.preventDefault();
    location.hash = "#/";
  } else if (event.key === "Escape" && !closeDrawer() && !showsCache()) {
    stopReply(chat.conversation);
  }
}

async function start() {
  drawTools();
  const problem = await loadConversations();
  for (const signal of [chatChanged, storeChanged, modelsChanged, repliesChanged]) signal.listen(draw);
  replyAdvanced.listen(drawThread);
  keyRefused.listen(askForKey);
  for (const id of ["open-settings", "shown-system"]) byId(id, HTMLElement).addEventListener("click", showSettings);
  addEventListener("hashchange", route);
  addEventListener("keydown", handleShortcut);
  addEventListener("focus", refreshModels);
  addEventListener("beforeunload", (event) => {
    if (!storeDrafts() || isAnyReplyRunning() || hasUnsavedChanges()) event.preventDefault();
  });
  route();
  if (problem) warn(problem);
  await refreshModels();
  if (server.needsKey) askForKey();
}

start();
