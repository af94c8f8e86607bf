// Sound goes to the server's recogniser, and its words come back as if they had been typed.
import { Link } from "./link.js";

// Blocks of sound that wait for the speech model: 20 s at 48 kHz.
// Its download may take longer than the server lets sound wait.
const MOST_HELD = 230;

export class Microphone {
  #listeners;
  #stream;
  #context;
  #link;
  #isOver = false;
  #lastEnd = 0; // of a word, in ms

  constructor(listeners) {
    this.#listeners = listeners;
    this.#open().catch((error) => this.#end(`The microphone cannot be used: ${error.message}.`));
  }

  // What has been said so far still comes.
  stop() {
    if (!this.#link) return this.#end();
    if (this.#release()) this.#link.send({ type: "end" });
  }

  // Nothing more comes.
  abort() {
    this.#isOver = true;
    this.#release();
    this.#link?.close();
  }

  async #open() {
    if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or over https");
    this.#stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    this.#context = new AudioContext();
    await this.#context.audioWorklet.addModule("recorder.js");
    if (this.#isOver) return this.#release();
    this.#link = new Link("listen", { rate: Math.round(this.#context.sampleRate) }, (message) => {
      if (message.type === "ready") this.#listeners.onReady();
      if (message.type === "word") this.#pass(message);
      if (message.type === "done") this.#end();
    }, (trouble) => this.#end(trouble));
    this.#link.mostHeld = MOST_HELD;
    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const recorder = new AudioWorkletNode(this.#context, "recorder", mono);
    recorder.port.onmessage = ({ data }) => this.#stream && this.#link.send(data);
    this.#context.createMediaStreamSource(this.#stream).connect(recorder);
  }

  #pass({ text, start_ms: start, end_ms: end }) {
    this.#listeners.onWord(text, Math.max(start - this.#lastEnd, 0));
    this.#lastEnd = end;
  }

  // True if it was recording.
  #release() {
    const stream = this.#stream;
    stream?.getTracks().forEach((track) => track.stop());
    this.#context?.close();
    this.#stream = this.#context = undefined;
    return Boolean(stream);
  }

  #end(trouble) {
    if (this.#isOver) return;
    this.abort();
    this.#listeners.onEnd(trouble);
  }
}
