// One policy: its controls, its connection, and its meters.
import { html } from "./dom.js";
import { Link } from "./link.js";
import { Transcript } from "./transcript.js";

const PIECE = 2000; // characters to a message

export class Panel {
  #about;
  #onLost;
  #link;
  #transcript;
  #text = ""; // all that is to be translated
  #sent = 0; // how much of it has gone out
  #unfinished = 0; // letters sent whose sentence has not come back
  #backtracks = 0;

  constructor(about, settings, onLost) {
    this.#about = about;
    this.#onLost = onLost;
    this.root = document.querySelector("#panel").content.firstElementChild.cloneNode(true);
    const names = this.#part("select");
    names.append(...Object.keys(about.policies).map((name) => html("option", {}, name)));
    names.value = settings.name;
    this.#part("[name=search]").append(...Object.keys(about.searches).map((name) => html("option", {}, name)));
    this.#showSettings(settings);
    this.#part("form").onsubmit = (event) => event.preventDefault();
    this.#part("form").onchange = (event) => {
      if (event.target === names) this.#showSettings({});
      this.restart();
    };
    this.restart();
    new ResizeObserver(() => this.#transcript.redraw()).observe(this.root);
  }

  // What is written is never taken back, so a change to earlier text starts the talk again.
  translate(text) {
    const goesOn = text.startsWith(this.#text) && !this.#link?.isClosed;
    this.#text = text;
    if (goesOn) this.#sendMore();
    else this.restart();
  }

  restart() {
    this.#link?.close();
    this.#link = undefined;
    this.#sent = this.#unfinished = this.#backtracks = 0;
    this.#transcript = new Transcript(this.#part(".transcript"), this.#part(".path"), this.#about);
    this.#show({ lag: "–", wait: "–", backtracks: 0, problem: "" });
    this.#sendMore();
  }

  #sendMore() {
    const { queued_words: mostWords, message_bytes: mostBytes } = this.#about.limits;
    const size = Math.max(Math.min(PIECE, mostWords / 4, (mostBytes - 40) / 6), 1);
    while (this.#sent < this.#text.length && this.#unfinished < mostWords / 4) {
      this.#link ??= this.#connect();
      // By code point, so that no pair of surrogates is parted.
      const ahead = [...this.#text.slice(this.#sent, this.#sent + 2 * size)].slice(0, size).join("");
      const [piece] = ahead.match(/^\n+|^[^\n]+/);
      this.#link.send(piece[0] === "\n" ? { type: "break" } : { type: "text", text: piece.toWellFormed() });
      this.#sent += piece.length;
      this.#unfinished += letters(piece);
    }
  }

  #connect() {
    const link = new Link("translate", {}, (message) => this.#receive(message), this.#onLost);
    const policy = { name: this.#part("select").value };
    for (const { name, value } of this.root.querySelectorAll("input")) policy[name] = value ? +value : null;
    link.send({ type: "start", policy, search: { name: this.#part("[name=search]").value } });
    return link;
  }

  #receive(message) {
    const transcript = this.#transcript;
    if (message.type === "error") {
      this.#link.close();
      this.#show({ problem: message.message });
    } else if (message.type === "sentence") {
      transcript.finish(message);
      this.#unfinished = Math.max(this.#unfinished - letters(message.source), 0);
      this.#sendMore();
    } else if (message.type === "read") {
      transcript.read(message);
      this.#backtracks += message.taken_back !== null;
      this.#show({ backtracks: this.#backtracks });
    } else if (message.type === "chunk") {
      transcript.write(message);
      const { reads, writes } = transcript.sentences[message.sentence];
      const lag = averageLag(writes.map(({ read }) => read), reads.length);
      this.#show({ lag: lag.toFixed(1), wait: Math.round(message.wait_ms) });
    }
  }

  #showSettings(given) {
    const defaults = this.#about.policies[this.#part("select").value];
    const numbers = Object.entries(defaults).filter(([, value]) => value === null || typeof value === "number");
    this.#part(".settings").replaceChildren(...numbers.map(([name, value]) =>
      html("label", {}, `${name} `, html("input", { type: "number", step: "any", name, value: given[name] ?? value ?? "" }))));
  }

  #show(values) {
    for (const name in values) this.#part(`.${name}`).textContent = values[name];
  }

  #part(selector) {
    return this.root.querySelector(selector);
  }
}

const letters = (text) => text.replace(/\s/g, "").length;

// Of the sentence so far: words read less chunks written, up to the first chunk that saw them all.
function averageLag(delays, read) {
  const counted = delays.slice(0, delays.indexOf(read) + 1);
  return counted.reduce((sum, delay, index) => sum + delay - index, 0) / counted.length;
}
