// The server's sample, word by word at a speaker's pace.
import { gapOf } from "./text.js";

const PACE_MS = { word: 400, character: 220 }; // 150 words a minute

export class Replay {
  #timer;
  #onEnd;

  constructor({ sample, source: { unit } }, { onWord, onEnd }) {
    const words = sample.join(gapOf(unit)).match(unit === "word" ? /\S+/g : /./gu);
    this.#onEnd = onEnd;
    this.#timer = setInterval(() => {
      onWord(words.shift());
      if (!words.length) onEnd({ isComplete: true });
    }, PACE_MS[unit]);
  }

  stop() {
    this.#onEnd({ isComplete: false });
  }

  abort() {
    clearInterval(this.#timer);
  }
}
