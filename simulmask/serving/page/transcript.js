// What one policy has read and written, and which of its words is being looked at.
import { html } from "./dom.js";
import { drawPath } from "./path.js";

const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };

export class Transcript {
  sentences = [];
  #writes = [];
  #chosen;
  #isDirty = false;
  #follows = true;

  constructor(root, path, { source, target }) {
    Object.assign(this, { root, path, source, target });
    root.replaceChildren();
    path.replaceChildren();
    root.onfocus = () => this.#choose(this.#chosen ?? this.#writes.at(-1));
    root.onblur = root.onpointerleave = () => this.#choose();
    root.onkeydown = (event) => this.#move(event);
    root.onscroll = () => (this.#follows = root.scrollHeight - root.scrollTop - root.clientHeight < 80);
  }

  read({ sentence: number, text, taken_back: takenBack }) {
    const sentence = this.#sentence(number);
    const element = html("span", {}, text);
    sentence.reads.push({ text, takenBack, written: sentence.writes.length, element });
    sentence.readLine.append(element);
    sentence.draft.replaceChildren(takenBack ?? "");
    this.redraw();
  }

  write({ sentence: number, text }) {
    const sentence = this.#sentence(number);
    const element = html("span", { title: `After ${sentence.reads.length} source words` }, text.trimStart());
    const write = { text, sentence, element, read: sentence.reads.length };
    element.onpointerenter = () => this.#choose(write);
    sentence.writes.push(write);
    this.#writes.push(write);
    sentence.draft.replaceChildren();
    sentence.draft.before(text.match(/^\s*/)[0], element);
    this.redraw();
  }

  finish({ sentence: number, error, capped, unwritable_tokens: lost }) {
    const sentence = this.#sentence(number);
    const note = error ?? (capped ? "Cut off by the cap on length." : lost ? `${lost} token(s) have no text.` : "");
    sentence.draft.remove();
    if (note) sentence.block.append(html("p", { class: "note" }, note));
    this.redraw();
  }

  // Once per frame, however many messages came.
  redraw() {
    if (this.#isDirty) return;
    this.#isDirty = true;
    requestAnimationFrame(() => {
      this.#isDirty = false;
      const sentence = this.#chosen?.sentence ?? this.sentences.at(-1);
      if (!sentence?.block.isConnected) return;
      const room = { width: this.path.clientWidth, height: this.path.clientHeight };
      this.path.replaceChildren(drawPath(sentence, this.#chosen, room));
      if (this.#follows && !this.#chosen) this.root.scrollTop = this.root.scrollHeight;
    });
  }

  #sentence(number) {
    if (!this.sentences[number]) {
      const draft = html("del", { "aria-hidden": true });
      const readLine = html("p", { class: "read", dir: "auto", lang: this.source.code, "aria-hidden": true });
      const written = html("p", { class: "written", dir: "auto", lang: this.target.code }, draft);
      const block = html("div", { class: "sentence" }, readLine, written);
      this.root.append(block);
      this.sentences[number] = { reads: [], writes: [], block, readLine, draft };
    }
    return this.sentences[number];
  }

  #choose(write) {
    for (const marked of this.root.querySelectorAll(".seen, .chosen")) marked.className = "";
    this.#chosen = write;
    if (write) {
      write.element.className = "chosen";
      for (const { element } of write.sentence.reads.slice(0, write.read)) element.className = "seen";
    }
    this.redraw();
  }

  #move(event) {
    if (!(event.key in STEPS && this.#writes.length)) return;
    event.preventDefault();
    const isMirrored = /Left|Right/.test(event.key) && this.#chosen?.element.matches(":dir(rtl)");
    const place = this.#writes.indexOf(this.#chosen) + STEPS[event.key] * (isMirrored ? -1 : 1);
    this.#choose(this.#writes[Math.max(0, Math.min(place, this.#writes.length - 1))]);
    this.#chosen.element.scrollIntoView({ block: "nearest" });
  }
}
