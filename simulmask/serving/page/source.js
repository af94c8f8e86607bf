// The source box is the one input: typing, the replay, the microphone and a recording all write into it.
import { gapOf, letters, toTranslate } from "./text.js";

export class Source {
  #box;
  #listeners;
  #unit = "word";
  #isBeingTyped = true; // the last edit was a keystroke at the very end
  #isOwn = false; // more than a sample stands in the box
  #putAside = [];
  times; // of its words, if they are those of a recording

  constructor(box, listeners) {
    this.#box = box;
    this.#listeners = listeners;
    box.oninput = (event) => this.#edited(event);
    box.addEventListener("compositionend", (event) => this.#edited(event));
    box.onbeforeinput = (event) => {
      if (event.inputType !== "insertLineBreak" || !this.#isAtEnd || !this.#ending) return;
      event.preventDefault();
      this.finish();
    };
    box.onkeydown = (event) => {
      const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.shiftKey;
      if (!isUndo || this.#isOwn || !this.canBringBack) return;
      event.preventDefault();
      listeners.onUndo();
    };
  }

  set language({ code, unit, direction }) {
    this.#unit = unit;
    Object.assign(this.#box, { lang: code, dir: direction });
  }

  // What is to be translated.
  get text() {
    return toTranslate(this.#box.value, this.#unit, this.#isBeingTyped);
  }

  // True if the last sentence is open. Only the server knows whether a stop ends it, as in "no." or "U.S.".
  isOpen(serverHasOpenSentence) {
    const { text } = this;
    const isHeldBack = letters(text) < letters(this.#box.value);
    return Boolean(this.#ending) && (isHeldBack || (serverHasOpenSentence && !text.endsWith("\n")));
  }

  get canBringBack() {
    return this.#putAside.length > 0;
  }

  focus() {
    this.#box.focus();
  }

  // A word of the sample.
  replay(word) {
    this.#append(word + gapOf(this.#unit));
    this.#listeners.onChange();
  }

  hear(word, { start, end, pause }) {
    const gap = gapOf(this.#unit);
    this.#isOwn = true;
    this.#append((/\S/.test(this.#box.value.slice(-1)) ? gap : "") + word + gap);
    this.times?.follow(this.#box.value);
    this.times?.add(letters(word), start, end);
    this.#listeners.onChange(pause);
  }

  // The replay or the sound is over.
  end() {
    this.#append(this.#ending);
    this.#listeners.onChange();
  }

  // An empty line ends a sentence. Only this old command keeps the box's own undo.
  finish() {
    this.focus();
    this.#box.setSelectionRange(this.#box.value.length, this.#box.value.length);
    document.execCommand("insertText", false, this.#ending);
  }

  clear() {
    this.#putAside.push(...this.#own);
    this.#fill({ text: "" });
  }

  // What it replaces goes to the back of the queue.
  bringBack() {
    this.#putAside.unshift(...this.#own);
    this.#fill(this.#putAside.pop());
  }

  get #own() {
    const text = this.#box.value;
    return this.#isOwn && text.trim() ? [{ text, times: this.times }] : [];
  }

  // What is missing to end the last sentence.
  get #ending() {
    const text = this.#box.value;
    const said = text.trimEnd();
    return !said || /\n\s*\n/.test(text.slice(said.length)) ? "" : "\n\n";
  }

  get #isAtEnd() {
    return !this.#box.value.slice(this.#box.selectionStart).trim();
  }

  #fill({ text, times }) {
    this.#box.value = text;
    this.times = times;
    this.#isOwn = Boolean(text);
    this.#isBeingTyped = false;
    this.#listeners.onChange();
  }

  // Someone who is correcting an earlier word keeps their place.
  #append(text) {
    const box = this.#box;
    const follows = this.#isAtEnd || document.activeElement !== box;
    box.setRangeText(text, box.value.length, box.value.length, follows ? "end" : "preserve");
    if (follows) box.scrollTop = box.scrollHeight;
    this.#isBeingTyped = true;
  }

  #edited(event) {
    if (event.isComposing) return;
    this.#isOwn = true;
    this.#isBeingTyped = (this.#isAtEnd && !/^(insertFrom|history)/.test(event.inputType)) || this.#listeners.isHearing();
    this.times?.follow(this.#box.value);
    this.#listeners.onEdit();
    this.#listeners.onChange();
  }
}
