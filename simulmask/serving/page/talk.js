// One panel's text on its way to the server. What is written is never taken back,
// so a changed sentence starts a new connection, which goes on from the sentences before it.
import { Link } from "./link.js";
import { afterLetters, letters, sharedLength } from "./text.js";

const PIECE = 2000; // characters to a message

export class Talk {
  #listeners;
  #about;
  #start;
  #link;
  #text = ""; // all that is to be translated
  #sent = 0; // how much of it has gone out
  #unfinished = 0; // letters sent whose sentence has not come back
  // Those that have come back: each with its `end` in the text, and how far the text `decides` that end.
  sentences = [];

  constructor(listeners) {
    this.#listeners = listeners;
  }

  get hasOpenSentence() {
    return this.#unfinished > 0;
  }

  // All is translated again, by this server and with these fields of `start`.
  begin(about, start) {
    this.#about = about;
    this.#start = start;
    this.#startAgain(0);
  }

  // `pause` is the silence before the new text, in ms, if it was spoken.
  translate(text, pause) {
    const same = sharedLength(text, this.#text);
    this.#text = text;
    if (same >= this.#sent && !this.#link?.isClosed) return this.#sendMore(pause);
    this.#startAgain(this.sentences.findLastIndex(({ decides }) => decides <= same) + 1);
  }

  #startAgain(keptSentences) {
    this.#link = this.#link?.close();
    this.sentences.length = keptSentences;
    const end = this.sentences.at(-1)?.end ?? 0;
    this.#sent = end + this.#text.slice(end).match(/^\s*/)[0].length; // or the old line's end would make an empty one
    this.#unfinished = 0;
    this.#listeners.onRestart(keptSentences);
    this.#sendMore();
  }

  #sendMore(pause) {
    const { queued_words: mostWords, message_bytes: mostBytes } = this.#about.limits;
    const size = Math.max(Math.min(PIECE, mostWords / 4, (mostBytes - 40) / 6), 1);
    while (this.#sent < this.#text.length && this.#unfinished < mostWords / 4) {
      this.#link ??= this.#connect();
      // By code point, so that no pair of surrogates is parted.
      const ahead = [...this.#text.slice(this.#sent, this.#sent + 2 * size)].slice(0, size).join("");
      const [piece] = ahead.match(/^\n+|^[^\n]+/);
      this.#link.send(piece[0] === "\n" ? { type: "break" } : { type: "text", text: piece, pause_ms: pause });
      pause = undefined;
      this.#sent += piece.length;
      this.#unfinished += piece.replace(/\s/g, "").length;
    }
  }

  #connect() {
    const first = this.sentences.length;
    const link = new Link("translate", {}, (message) => {
      if (message.type === "error") link.close();
      if (message.type === "sentence") this.#noteEnd(message);
      this.#listeners.onMessage({ ...message, sentence: first + message.sentence });
    }, this.#listeners.onLost);
    link.send(this.#withEarlier({ type: "start", ...this.#start }));
    return link;
  }

  // Adds as many of the latest sentences as the server takes. As in a talk, context does not reach past trouble.
  #withEarlier(start) {
    const { context, most_earlier: most, limits } = this.#about;
    const count = Math.min(context, most.sentences);
    for (const { source, text, isSound } of count ? this.sentences.slice(-count).reverse() : []) {
      if (!isSound) break;
      const longer = { ...start, earlier: [[source, text], ...(start.earlier ?? [])] };
      if (longer.earlier.flat().join("").length > most.characters) break;
      if (new TextEncoder().encode(JSON.stringify(longer)).length > limits.message_bytes) break;
      start = longer;
    }
    return start;
  }

  // The server may look at the next word before it ends a sentence.
  #noteEnd({ source, text, error, capped }) {
    const count = letters(source);
    const isSound = count && letters(text) && !error && !capped;
    const end = afterLetters(this.#text, this.sentences.at(-1)?.end ?? 0, count);
    const [next] = this.#text.slice(end, this.#sent).match(/^[^\S\n]*\n|^\s*\S*\s?/);
    this.sentences.push({ source, text, isSound, end, decides: end + next.length });
    this.#unfinished = Math.max(this.#unfinished - count, 0);
    this.#sendMore();
  }
}
