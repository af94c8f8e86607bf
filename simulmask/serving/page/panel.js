// One translation: it joins the choices, the talk, the transcript and the meters.
import { trouble } from "./banner.js";
import { Projection } from "./captions.js";
import { Choices } from "./choices.js";
import { $ } from "./dom.js";
import { Talk } from "./talk.js";
import { Transcript } from "./transcript.js";

export class Panel {
  #listeners;
  #about;
  #choices;
  #talk;
  #transcript;
  #projection;
  #lastChunk;
  root = $("panel").content.firstElementChild.cloneNode(true);

  constructor(number, listeners) {
    this.#listeners = listeners;
    this.#projection = new Projection(number);
    this.#transcript = new Transcript(this.#part(".transcript"), this.#part(".path"));
    this.#choices = new Choices(this.#part("form"), () => this.#begin());
    this.#talk = new Talk({
      onMessage: (message) => this.#receive(message),
      onRestart: (keptSentences) => {
        this.#transcript.keep(keptSentences);
        this.#lastChunk = undefined;
        this.#show({ wait: "–", problem: "" });
        this.#publish();
      },
      onLost: (text) => {
        trouble(this, text);
        listeners.onLost();
      },
    });
    this.#part("details").open = matchMedia("(min-width: 40rem)").matches; // a phone needs the room
    this.#part(".project").onclick = () => this.#projection.open();
    for (const button of this.#part(".downloads").querySelectorAll("button")) {
      button.onclick = () => listeners.onDownload(this, button.value);
    }
    new ResizeObserver(() => this.#transcript.redraw()).observe(this.root);
  }

  get target() {
    return this.#choices.target;
  }

  get sentences() {
    return this.#talk.sentences;
  }

  get hasOpenSentence() {
    return this.#talk.hasOpenSentence;
  }

  // `policy` holds unless the user has chosen one.
  meet(about, policy) {
    const lost = this.#choices.offer((this.#about = about), policy);
    this.#begin(lost.length ? `The server no longer offers ${lost.join(" or ")}, so this panel uses another.` : "");
  }

  translate(text, pause) {
    if (this.root.hidden) trouble(this);
    this.#talk.translate(this.root.hidden ? "" : text, pause);
  }

  offerSubtitles({ hasTimes, hasMore }) {
    this.#part(".downloads").hidden = !(hasTimes && this.sentences.length);
    this.#show({ extent: hasMore || this.hasOpenSentence ? "Subtitles so far" : "Subtitles" });
  }

  #begin(notice = "") {
    const { source } = this.#about;
    Object.assign(this.#transcript, { source, target: this.target });
    this.#show({ notice, unit: source.unit, "chosen-settings": this.#choices.summary });
    this.#talk.begin(this.#about, this.#choices.start);
    this.#listeners.onProgress();
  }

  #receive(message) {
    const transcript = this.#transcript;
    if (message.type === "ready") {
      trouble(this);
      this.#listeners.onReady();
    } else if (message.type === "error") {
      this.#show({ problem: message.message.replace(/not None$/, "not empty") });
    } else if (message.type === "sentence") {
      transcript.finish(message);
      this.#listeners.onProgress();
    } else if (message.type === "read") {
      transcript.read(message);
    } else if (message.type === "tail") {
      transcript.suggest(message);
    } else if (message.type === "chunk") {
      transcript.write(message);
      this.#timeAnswer(message);
    }
    this.#publish();
  }

  // The model's time since the last answer, without what a pasted word spent behind the others.
  // Chunks that came from the same step are one answer.
  #timeAnswer(chunk) {
    const last = this.#lastChunk;
    const own = chunk.compute_ms - (last?.sentence === chunk.sentence ? last.compute_ms : 0);
    if (own > 0) this.#show({ wait: Math.round(Math.min(own, chunk.wait_ms)) });
    this.#lastChunk = chunk;
  }

  #publish() {
    const captions = { language: this.target, sentences: this.#transcript.latest };
    this.#show(this.#transcript.meters);
    this.#projection.show(captions);
    this.#listeners.onCaptions(this, captions);
  }

  #show(values) {
    for (const name in values) this.#part(`.${name}`).textContent = values[name];
  }

  #part(selector) {
    return this.root.querySelector(selector);
  }
}
