// One policy: its controls, its connection, and its meters.
import { html } from "./dom.js";
import { Link } from "./link.js";
import { afterLetters, letters, sharedLength } from "./text.js";
import { Transcript } from "./transcript.js";

const PIECE = 2000; // characters to a message

export class Panel {
  #about;
  #listeners;
  #link;
  #transcript;
  #text = ""; // all that is to be translated
  #sent = 0; // how much of it has gone out
  #unfinished = 0; // letters sent whose sentence has not come back
  #finished = []; // per sentence: its `end` in the text, how far the text `decides` that end, and its `pair` if it is sound

  constructor(about, policy, listeners) {
    this.#about = about;
    this.#listeners = listeners;
    this.root = document.querySelector("#panel").content.firstElementChild.cloneNode(true);
    this.#transcript = new Transcript(this.#part(".transcript"), this.#part(".path"), about);
    const offer = (name, options) => this.#field(name).append(...options.map(([value, text]) => html("option", { value }, text)));
    offer("policy", Object.keys(about.policies).map((name) => [name, name]));
    offer("search", Object.keys(about.searches).map((name) => [name, name]));
    offer("target", about.targets.map(({ code, name }) => [code, name]));
    this.#field("target").parentElement.hidden = about.targets.length < 2;
    this.#field("policy").value = policy.name;
    this.#showSettings("policy", policy);
    this.#showSettings("search");
    this.#part("form").onsubmit = (event) => event.preventDefault();
    this.#part("form").onchange = ({ target }) => {
      if (["policy", "search"].includes(target.name)) this.#showSettings(target.name);
      this.#transcript.target = about.targets[this.#field("target").selectedIndex];
      this.#startAgain(0);
    };
    new ResizeObserver(() => this.#transcript.redraw()).observe(this.root);
  }

  // What is written is never taken back, so a changed sentence starts a new talk.
  // `pause` is the silence before the new text, in ms, if it was spoken.
  translate(text, pause) {
    const same = sharedLength(text, this.#text);
    this.#text = text;
    if (same >= this.#sent && !this.#link?.isClosed) return this.#sendMore(pause);
    this.#startAgain(this.#finished.findLastIndex(({ decides }) => decides <= same) + 1);
  }

  #startAgain(keptSentences) {
    this.#link = this.#link?.close();
    this.#finished.length = keptSentences;
    const end = this.#finished.at(-1)?.end ?? 0;
    this.#sent = end + this.#text.slice(end).match(/^\s*/)[0].length; // or the old line's end would make an empty one
    this.#unfinished = 0;
    this.#transcript.keep(keptSentences);
    this.#show({ wait: "–", problem: "", ...this.#transcript.meters });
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
      this.#unfinished += letters(piece);
    }
  }

  #connect() {
    const first = this.#finished.length;
    const receive = (message) => this.#receive({ ...message, sentence: first + message.sentence });
    const link = new Link("translate", {}, receive, this.#listeners.onLost);
    const number = ({ value }) => (value ? +value : null);
    const chosen = (group) => Object.fromEntries([
      ["name", this.#field(group).value],
      ...[...this.root.querySelectorAll(`[data-of=${group}] input`)].map((input) => [input.name, number(input)]),
    ]);
    const target = this.#field("target");
    link.send(this.#withEarlier({
      type: "start", policy: chosen("policy"), search: chosen("search"), tail: number(this.#field("tail")),
      target_lang: target.selectedIndex ? target.value : null,
    }));
    return link;
  }

  // Adds as many of the latest sentences as the server takes. As in a talk, context does not reach past trouble.
  #withEarlier(start) {
    const { context, most_earlier: most, limits } = this.#about;
    const count = Math.min(context, most.sentences);
    for (const { pair } of count ? this.#finished.slice(-count).reverse() : []) {
      if (!pair) break;
      const longer = { ...start, earlier: [pair, ...(start.earlier ?? [])] };
      if (longer.earlier.flat().join("").length > most.characters) break;
      if (new TextEncoder().encode(JSON.stringify(longer)).length > limits.message_bytes) break;
      start = longer;
    }
    return start;
  }

  #receive(message) {
    const transcript = this.#transcript;
    if (message.type === "ready") {
      this.#listeners.onReady();
    } else if (message.type === "error") {
      this.#link.close();
      this.#show({ problem: message.message.replace(/not None$/, "not empty") });
    } else if (message.type === "sentence") {
      transcript.finish(message);
      this.#noteEnd(message);
      this.#sendMore();
    } else if (message.type === "read") {
      transcript.read(message);
      this.#show(transcript.meters);
    } else if (message.type === "tail") {
      transcript.suggest(message);
    } else if (message.type === "chunk") {
      transcript.write(message);
      this.#show({ wait: Math.round(message.wait_ms), ...transcript.meters });
    }
  }

  // The server may look at the next word before it ends a sentence.
  #noteEnd({ source, text, error, capped }) {
    const count = letters(source);
    const isSound = count && letters(text.replace(/[\x1c-\x1f\x85]/g, "")) && !error && !capped;
    const end = afterLetters(this.#text, this.#finished.at(-1)?.end ?? 0, count);
    const [next] = this.#text.slice(end, this.#sent).match(/^[^\S\n]*\n|^\s*\S*\s?/);
    this.#finished.push({ end, decides: end + next.length, pair: isSound ? [source, text] : null });
    this.#unfinished = Math.max(this.#unfinished - count, 0);
  }

  // A search's first number is its main one, and the others would crowd the panel.
  #showSettings(group, given = {}) {
    const defaults = this.#about[group === "policy" ? "policies" : "searches"][this.#field(group).value];
    const numbers = Object.entries(defaults).filter(([, value]) => value === null || typeof value === "number");
    this.#part(`[data-of=${group}]`).replaceChildren(...numbers.slice(0, group === "search" ? 1 : undefined).map(([name, value]) =>
      html("label", {}, `${name} `, html("input", { type: "number", step: "any", name, value: given[name] ?? value ?? "" }))));
  }

  #show(values) {
    for (const name in values) this.#part(`.${name}`).textContent = values[name];
  }

  #field(name) {
    return this.#part(`form > label > [name=${name}]`);
  }

  #part(selector) {
    return this.root.querySelector(selector);
  }
}
