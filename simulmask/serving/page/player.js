// A recording that is heard as it plays. A part that is played again shows its subtitles on time.
import { showCaptions } from "./captions.js";
import { html } from "./dom.js";
import { Hearing } from "./hearing.js";
import { Playback } from "./playback.js";

const TRAIL_MS = 400; // for the last sound to arrive
const SLACK = 1; // seconds from the furthest place heard, which count as being there

export class Player {
  #root;
  #video;
  #name;
  #listeners;
  #hearing;
  #playback = { heardUntil: 0 };
  #isReady = false;
  #lastWordEnd = 0; // in seconds
  #live; // the latest captions
  #track;
  hasMore = true; // false once it has been heard to its end

  constructor(root, file, listeners) {
    this.#root = root;
    this.#name = file.name;
    this.#listeners = listeners;
    // A new element each time, so that no event of the last recording reaches this one.
    const video = (this.#video = root.querySelector("video").cloneNode());
    root.querySelector("video").replaceWith(video);
    root.querySelector(".captions").replaceChildren();
    video.onerror = () => {
      listeners.onEnd({ trouble: `This browser cannot play ${file.name}. The command "simulmask translate" reads more formats.` });
    };
    video.onloadeddata = () => {
      root.hidden = false;
      root.classList.toggle("sound-only", !video.videoWidth);
      this.#listen();
    };
    video.onplay = video.onseeked = () => this.#goOn();
    video.ontimeupdate = () => this.#draw();
    video.onended = () => setTimeout(() => video.ended && this.#hearing?.stop(), TRAIL_MS);
    Object.assign(video, { controls: false, preload: "auto", src: URL.createObjectURL(file) });
  }

  get isHearing() {
    return Boolean(this.#hearing);
  }

  show(captions) {
    this.#live = captions;
    this.#draw();
  }

  abort() {
    const video = this.#video;
    this.#hearing = this.#hearing?.abort();
    video.onerror = video.onloadeddata = video.onplay = video.onseeked = video.ontimeupdate = null;
    for (const element of [video, this.#track]) URL.revokeObjectURL(element?.src);
    video.removeAttribute("src");
    video.load();
    this.#root.hidden = true;
  }

  get #isReplaying() {
    return this.#video.currentTime < this.#playback.heardUntil - SLACK;
  }

  // It plays only once the recogniser is ready, so that nothing is missed.
  #listen() {
    const video = this.#video;
    const playback = (this.#playback = new Playback(video, this.#name, this.#playback.heardUntil));
    video.pause();
    video.controls = this.#isReady = false;
    this.hasMore = true;
    this.#listeners.onStart();
    this.#hearing = new Hearing(playback, {
      onReady: async () => {
        video.controls = this.#isReady = true;
        this.#listeners.onStatus("Press play.");
        await this.#hearing.wake();
        video.play().catch(() => {}); // then the browser wants that click
      },
      onWord: (word, times) => {
        const placed = playback.placed(times);
        this.#lastWordEnd = placed.end / 1000;
        this.#listeners.onWord(word, placed);
      },
      onEnd: (end) => {
        this.#hearing = undefined;
        this.hasMore = !end.isComplete;
        video.controls = true;
        if (end.trouble) {
          video.pause();
          video.currentTime = playback.heardUntil = this.#lastWordEnd; // the sound since then is lost
        }
        this.#listeners.onHeard(end);
      },
    });
  }

  // After a lost connection, it is heard from where that broke off.
  #goOn() {
    const { paused, currentTime, duration } = this.#video;
    if (this.#isReplaying) this.#loadTrack();
    if (paused) return;
    if (!this.#hearing && this.#playback.heardUntil < duration - SLACK) return this.#listen();
    if (!(this.#hearing && this.#isReady)) return;
    const skips = currentTime > this.#playback.heardUntil + SLACK;
    this.#listeners.onStatus(skips ? "What is skipped gets no subtitles." : `Listening to ${this.#name}.`);
    this.#hearing.wake();
  }

  async #loadTrack() {
    const subtitles = await this.#listeners.subtitles();
    if (!subtitles) return;
    URL.revokeObjectURL(this.#track?.src);
    this.#track = html("track", { src: URL.createObjectURL(subtitles) });
    this.#video.replaceChildren(this.#track);
    this.#track.track.mode = "hidden";
    this.#track.onload = this.#track.oncuechange = () => this.#draw();
  }

  #draw() {
    if (!this.#live || this.#root.querySelector("video") !== this.#video) return;
    const cues = [...(this.#track?.track.activeCues ?? [])];
    const timed = cues.map((cue) => ({ text: cue.getCueAsHTML().textContent }));
    showCaptions(this.#root.querySelector(".captions"), this.#isReplaying ? { ...this.#live, sentences: timed } : this.#live);
  }
}
