// The latest sentences as captions, on this page or in the projector's window.
import { html } from "./dom.js";

// Each sentence opens a line, so that no word moves sideways when an old sentence goes.
export function showCaptions(box, { language, sentences }) {
  Object.assign(box, { lang: language.code, dir: language.direction });
  box.replaceChildren(...sentences.map(({ text, tail = "" }) => html("p", {}, text, html("i", {}, tail))));
}

// A panel's way to its projector window. The name outlasts a reload of either, and is this tab's alone.
export class Projection {
  #channel;
  #latest;

  constructor(number) {
    const tab = (sessionStorage.tab ??= Math.random().toString(36).slice(2));
    this.#channel = new BroadcastChannel(`captions-${tab}-${number}`);
    this.#channel.onmessage = ({ data }) => data === "ask" && this.#latest && this.show(this.#latest);
  }

  open() {
    const { name } = this.#channel;
    window.open(`projector.html#${name}`, name, "popup,width=960,height=540")?.focus();
  }

  show(captions) {
    this.#channel.postMessage((this.#latest = captions));
  }
}
