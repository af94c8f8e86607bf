// What a video element plays, as the sound of a `Hearing`. No part is heard twice.
const DRIFT = 0.3; // seconds between the sound that was sent and the picture, which count as none
const TRAIL = 3; // blocks that are still on their way when the playing stops

export class Playback {
  #video;
  #stream;
  #sent = 0; // seconds
  #shifts = []; // `from` that second of the sent sound on, the recording is ahead `by` so many
  #trail = 0;

  constructor(video, name, heardUntil) {
    this.#video = video;
    Object.assign(this, { name, heardUntil });
  }

  // A captured stream is as loud as ever when the element is muted.
  open(context) {
    if (!this.#video.captureStream) throw new Error("this browser cannot pass on its sound");
    this.#stream = this.#video.captureStream();
    this.#stream.getVideoTracks().forEach((track) => track.stop());
    if (!this.#stream.getAudioTracks().length) throw new Error("it has no sound that this browser can play");
    return new MediaStreamAudioSourceNode(context, { mediaStream: this.#stream });
  }

  close() {
    this.#stream?.getTracks().forEach((track) => track.stop());
  }

  takes(seconds) {
    const { paused, seeking, currentTime: now } = this.#video;
    if (seeking || now < this.heardUntil) return false;
    if (paused && this.#trail-- <= 0) return false;
    if (!paused) {
      const by = now - seconds - this.#sent;
      if (!(Math.abs(by - this.#shifts.at(-1)?.by) < DRIFT)) this.#shifts.push({ from: this.#sent, by });
      this.heardUntil = now;
      this.#trail = TRAIL;
    }
    this.#sent += seconds;
    return true;
  }

  // From a word's time in the sound that was sent to its time in the recording, in ms.
  placed({ start, end, pause }) {
    const by = this.#shifts.findLast(({ from }) => 1000 * from <= (start + end) / 2)?.by ?? 0;
    const shifted = (ms) => Math.max(Math.round(ms + 1000 * by), 0);
    return { start: shifted(start), end: shifted(end), pause };
  }
}
