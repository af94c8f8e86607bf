// Sound goes to the server's recogniser, and its words come back with their times.
import { Link } from "./link.js";

// Blocks of sound that wait for the speech model: 20 s at 48 kHz.
// Its download may take longer than the server lets sound wait.
const MOST_HELD = 230;

// The `sound` has `open(context)`, which gives its node, and `close()`. Its `takes(seconds)` may turn a block away.
export class Hearing {
  #sound;
  #listeners;
  #context = new AudioContext();
  #link;
  #isOver = false;
  #lastEnd = 0; // of a word, in ms

  constructor(sound, listeners) {
    this.#sound = sound;
    this.#listeners = listeners;
    this.#open().catch((error) => this.#end(`${sound.name} cannot be used: ${error.message}.`));
  }

  // Resolves once the browser lets sound run, which may take a click, or once all is over.
  wake() {
    return this.#context?.resume().catch(() => {});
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
    const context = this.#context;
    if (!context.audioWorklet) throw new Error("browsers allow it only on localhost or over https");
    await context.audioWorklet.addModule("recorder.js");
    if (this.#isOver) return;
    const node = await this.#sound.open(context);
    if (this.#isOver) return this.#release();
    this.#link = new Link("listen", { rate: Math.round(context.sampleRate) }, (message) => {
      if (message.type === "ready") this.#listeners.onReady();
      if (message.type === "word") this.#pass(message);
      if (message.type === "done") this.#end();
    }, (trouble) => this.#end(trouble));
    this.#link.mostHeld = MOST_HELD;
    const mono = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
    const recorder = new AudioWorkletNode(context, "recorder", mono);
    recorder.port.onmessage = ({ data }) => this.#context && this.#send(data);
    node.connect(recorder);
  }

  // An empty block keeps the server from hanging up during a long pause.
  #send(block) {
    const seconds = block.byteLength / Int16Array.BYTES_PER_ELEMENT / this.#context.sampleRate;
    this.#link.send(this.#sound.takes?.(seconds) === false ? new ArrayBuffer(0) : block);
  }

  #pass({ text, start_ms: start, end_ms: end }) {
    this.#listeners.onWord(text, { start, end, pause: Math.max(start - this.#lastEnd, 0) });
    this.#lastEnd = end;
  }

  // True if it was recording.
  #release() {
    const context = this.#context;
    this.#sound.close();
    this.#context = void context?.close();
    return Boolean(context);
  }

  #end(trouble) {
    if (this.#isOver) return;
    this.abort();
    this.#listeners.onEnd({ trouble, isComplete: !trouble });
  }
}
