// Banners that stay while a problem lasts: the server is unreachable, needs a key or cannot chat, or storage is full.
import { button, byId, element, redraw } from "../base/dom.js";
import { storageProblem } from "../conversations/store.js";
import { exportAll } from "../conversations/transfer.js";
import { askForKey } from "../server/key_dialog.js";
import { server } from "../server/models.js";

const CANNOT_CHAT = "This server's models only embed or rerank. To chat, start it with a model that generates text.";

/** @type {(text: string, remedy: HTMLElement | false) => HTMLElement | ""} */
const banner = (text, remedy) => text && element("div", { class: "banner" }, element("p", {}, text), remedy);

export function drawBanners() {
  redraw(byId("banners", HTMLElement), [server.problem, server.cannotChat, storageProblem()], () => [
    banner(server.problem, server.needsKey && button("Enter a key", askForKey)),
    banner(server.cannotChat ? CANNOT_CHAT : "", false),
    banner(storageProblem(), button("Export", exportAll)),
  ]);
}
