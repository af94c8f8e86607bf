// When each word of the source box was spoken. Places count letters, and follow the box through edits.
import { letters, onlyLetters, sharedLength } from "./text.js";

export class WordTimes {
  #letters = "";
  #words = []; // each `at` a place, with its `size`, which is 0 once it has been deleted

  constructor(fileName) {
    this.fileName = fileName;
  }

  get isEmpty() {
    return !this.#words.length;
  }

  // The box's last `size` letters.
  add(size, start, end) {
    this.#words.push({ at: this.#letters.length - size, size, moment: [start, end] });
  }

  follow(text) {
    const [before, now] = [this.#letters, (this.#letters = onlyLetters(text))];
    const growth = now.length - before.length;
    const start = sharedLength(before, now);
    let end = before.length; // of what was replaced
    while (end > start && end + growth > start && before[end - 1] === now[end + growth - 1]) end--;
    for (const word of this.#words) {
      if (word.at >= end && (word.size || word.at > start)) word.at += growth;
      else if (word.at >= start) Object.assign(word, { at: start, size: word.at + word.size > end ? word.size : 0 });
    }
  }

  // The sentences as /subtitles takes them. A retyped one has the times of the words that it replaced,
  // and one that was added joins its neighbour.
  timed(sentences, gap) {
    const timed = [];
    let [end, next, untimed] = [0, 0, ""];
    for (const { source, text } of sentences) {
      const first = next;
      end += letters(source);
      while (this.#words[next]?.at < end) next++;
      const words = this.#words.slice(first, next);
      const kept = words.some(({ size }) => size) ? words.filter(({ size }) => size) : words;
      if (kept.length) timed.push({ text: untimed + text, spoken_ms: kept.map(({ moment }) => moment) });
      else if (timed.length) timed.at(-1).text += gap + text;
      untimed = timed.length ? "" : untimed + text + gap;
    }
    return timed;
  }
}
