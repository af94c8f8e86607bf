// What speaks into the source box: the replay, the microphone or a recording, one at a time.
import { trouble } from "./banner.js";
import { $ } from "./dom.js";
import { Hearing } from "./hearing.js";
import { Microphone } from "./microphone.js";
import { Player } from "./player.js";
import { Replay } from "./replay.js";
import { WordTimes } from "./times.js";

const LOADING = "Loading the speech model…";
const hint = (text) => ($("hint").textContent = text);

export class Voices {
  #source;
  #listeners;
  #voice;

  constructor(source, listeners) {
    this.#source = source;
    this.#listeners = listeners;
    for (const button of [$("replay"), $("microphone")]) button.dataset.idle = button.textContent;
  }

  get isHearing() {
    return this.#voice instanceof Hearing || Boolean(this.player?.isHearing);
  }

  get isSpeaking() {
    return this.isHearing || this.#voice instanceof Replay;
  }

  get player() {
    return this.#voice instanceof Player ? this.#voice : undefined;
  }

  silence() {
    this.#become();
  }

  stopReplay() {
    if (this.#voice instanceof Replay) this.#voice.stop();
  }

  toggleReplay(about) {
    if (this.#voice instanceof Replay) {
      this.stopReplay();
      return this.#source.focus(); // so that Enter finishes the sentence
    }
    this.#source.clear();
    this.#become(new Replay(about, { onWord: (word) => this.#source.replay(word), onEnd: (end) => this.#end(end) }));
  }

  toggleMicrophone() {
    if (this.#voice instanceof Hearing) {
      hint("Finishing…");
      return this.#voice.stop();
    }
    if (this.#source.times) this.#source.clear(); // its words would join the recording's subtitles
    this.#become(new Hearing(new Microphone(), {
      onReady: () => hint("Listening."),
      onWord: (word, times) => this.#source.hear(word, times),
      onEnd: (end) => this.#end(end),
    }));
    hint(LOADING);
  }

  // The text gives way only once the file has proved playable.
  play(file) {
    const times = new WordTimes(file.name);
    this.#become();
    this.#become(new Player($("player"), file, {
      onStart: () => {
        if (this.#source.times !== times) this.#source.clear();
        this.#source.times = times;
        trouble("sound");
        hint(LOADING);
        this.#listeners.onChange();
      },
      onStatus: hint,
      onWord: (word, spoken) => this.#source.hear(word, spoken),
      onHeard: (end) => {
        if (end.trouble) hint(times.isEmpty ? "" : "Press play to go on from the last word.");
        else hint(times.isEmpty ? `No speech was heard in ${file.name}.` : "");
        this.#conclude(end);
      },
      onEnd: (end) => this.#end(end),
      subtitles: this.#listeners.subtitles,
    }));
  }

  #end(end) {
    this.#become();
    this.#conclude(end);
  }

  #conclude({ trouble: text, isComplete }) {
    trouble("sound", text);
    if (isComplete) this.#source.end();
    this.#listeners.onChange();
  }

  #become(voice) {
    this.#voice?.abort();
    this.#voice = voice;
    for (const [button, kind] of [[$("replay"), Replay], [$("microphone"), Hearing]]) {
      button.classList.toggle("running", voice instanceof kind);
      button.textContent = button.dataset[voice instanceof kind ? "running" : "idle"];
    }
    trouble("sound");
    hint("");
    this.#listeners.onChange();
  }
}
