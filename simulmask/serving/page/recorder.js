// Runs on the audio thread, and posts 16-bit samples in blocks.
const BLOCK = 4096;
const SILENCE = new Float32Array(128); // in place of an input that has paused

registerProcessor("recorder", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel = SILENCE]]) {
    for (const sample of channel) this.samples.push(32767 * Math.max(-1, Math.min(sample, 1)));
    if (this.samples.length >= BLOCK) this.port.postMessage(Int16Array.from(this.samples.splice(0)).buffer);
    return true;
  }
});
