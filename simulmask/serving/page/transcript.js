// What one policy has read and written, and which of its words is being looked at.
import { html } from "./dom.js";
import { drawPath } from "./path.js";

const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };
const CAPTIONED = 30; // sentences, which fill any screen
const REST_MS = 1000; // after which a mouse that lies still no longer holds a growing text

export class Transcript {
  #sentences = [];
  #writes = [];
  #chosen;
  #isPointedAt = false;
  #resting;
  #isDirty = false;
  #follows = true;
  source; // the languages
  target;

  constructor(root, path) {
    Object.assign(this, { root, path });
    const writeAt = (event) => this.#writes.findLast(({ element }) => element === event.target);
    const byMouse = (act) => (event) => event.pointerType === "mouse" && act(event);
    root.onpointermove = byMouse((event) => this.#choose(writeAt(event), true));
    root.onpointerleave = byMouse(() => this.#isPointedAt && this.#choose());
    root.onclick = (event) => this.#choose(writeAt(event), event.pointerType === "mouse");
    root.onfocus = () => root.matches(":focus-visible") && this.#choose(this.#chosen ?? this.#writes.at(-1));
    root.onblur = () => this.#choose();
    root.onkeydown = (event) => this.#move(event);
    let top = 0;
    root.onscroll = () => {
      const isAtEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 40;
      this.#follows = isAtEnd || (this.#follows && root.scrollTop >= top);
      top = root.scrollTop;
    };
  }

  // Of the whole text.
  get meters() {
    const total = (name) => this.#sentences.reduce((sum, sentence) => sum + sentence[name], 0);
    const counted = total("counted");
    return { lag: counted ? (total("lag") / counted).toFixed(1) : "–", backtracks: total("backtracks") };
  }

  // As captions. A sentence of which nothing shows yet takes no line.
  get latest() {
    const shown = ({ writes, tail }) => ({ text: writes.map(({ text }) => text).join(""), tail: tail.textContent });
    return this.#sentences.slice(-CAPTIONED).map(shown).filter(({ text, tail }) => text || tail);
  }

  // Drops all later sentences.
  keep(count) {
    this.#choose();
    for (const { block } of this.#sentences.splice(count)) block.remove();
    this.#writes = this.#sentences.flatMap(({ writes }) => writes);
    this.#follows = true;
  }

  read({ sentence: number, text, taken_back: takenBack }) {
    const sentence = this.#sentence(number);
    const element = html("span", {}, text);
    sentence.reads.push({ text, takenBack, written: sentence.writes.length, element });
    sentence.readLine.append(element);
    sentence.backtracks += takenBack !== null;
    sentence.draft.replaceChildren(sentence.tail.textContent ? "" : (takenBack ?? ""));
    this.redraw();
  }

  write({ sentence: number, text }) {
    const sentence = this.#sentence(number);
    const element = html("span", { title: `After ${sentence.reads.length} source words` }, text.trimStart());
    const write = { text, sentence, element, read: sentence.reads.length };
    sentence.writes.push(write);
    this.#writes.push(write);
    // Words read less chunks written, up to the first chunk that has seen all the words so far.
    const counted = sentence.writes.slice(0, sentence.writes.findIndex(({ read }) => read === write.read) + 1);
    sentence.lag = counted.reduce((sum, { read }, written) => sum + read - written, 0);
    sentence.counted = counted.length;
    sentence.draft.replaceChildren();
    sentence.tail.replaceChildren();
    sentence.draft.before(text.match(/^\s*/)[0], element);
    this.redraw();
  }

  suggest({ sentence: number, text }) {
    const sentence = this.#sentence(number);
    sentence.draft.replaceChildren();
    sentence.tail.replaceChildren(text);
    this.redraw();
  }

  finish({ sentence: number, error, capped, unwritable_tokens: lost }) {
    const sentence = this.#sentence(number);
    const note = error ?? (capped ? "Cut off by the cap on length." : lost ? `${lost} token(s) have no text.` : "");
    sentence.draft.remove();
    sentence.tail.replaceChildren();
    sentence.tail.remove();
    if (note) sentence.block.append(html("p", { class: "note" }, note));
    this.redraw();
  }

  // Once per frame, however many messages came.
  redraw() {
    if (this.#isDirty) return;
    this.#isDirty = true;
    requestAnimationFrame(() => {
      this.#isDirty = false;
      const sentence = this.#chosen?.sentence ?? this.#sentences.at(-1);
      if (!sentence) return this.path.replaceChildren();
      const room = { width: this.path.clientWidth, height: this.path.clientHeight };
      this.path.replaceChildren(drawPath(sentence, this.#chosen, room));
      reveal(this.path, this.path.querySelector("rect.chosen") ?? this.path.querySelector(".route"));
      reveal(sentence.readLine, sentence.reads[(this.#chosen?.read ?? sentence.reads.length) - 1]?.element);
      if (this.#follows && !this.#chosen) this.root.scrollTop = this.root.scrollHeight;
    });
  }

  // A message has come for it.
  #sentence(number) {
    if (this.#isPointedAt) this.#resting ??= setTimeout(() => this.#choose(), REST_MS);
    if (!this.#sentences[number]) {
      const draft = html("del", { "aria-hidden": true });
      const tail = html("i", { class: "tail", "aria-hidden": true });
      const readLine = html("p", { class: "read", dir: this.source.direction, lang: this.source.code, "aria-hidden": true, tabindex: -1 });
      const written = html("p", { class: "written", dir: this.target.direction, lang: this.target.code }, draft, tail);
      const block = html("div", { class: "sentence" }, readLine, written);
      this.root.append(block);
      this.#sentences[number] = { reads: [], writes: [], lag: 0, counted: 0, backtracks: 0, block, readLine, draft, tail };
    }
    return this.#sentences[number];
  }

  #choose(write, isPointedAt = false) {
    this.#resting = clearTimeout(this.#resting);
    this.#isPointedAt = isPointedAt && Boolean(write);
    if (write === this.#chosen) return this.redraw();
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

// Scrolls this box alone, until the element's lower right corner is in it.
function reveal(box, element) {
  if (!element) return;
  const [outer, inner] = [box, element].map((one) => one.getBoundingClientRect());
  const shift = (end, start, size, room) => Math.max(end - start - size, 0) + Math.min(end - room - start, 0);
  box.scrollBy(shift(inner.right, outer.left, box.clientWidth, 0), shift(inner.bottom, outer.top, box.clientHeight, Math.min(inner.height, 24)));
}
