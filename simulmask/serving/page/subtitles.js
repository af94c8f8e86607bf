// A panel's sentences as a subtitle file. The server lays out the cues, as the command does.
import { trouble } from "./banner.js";
import { html } from "./dom.js";
import { address } from "./link.js";
import { gapOf } from "./text.js";

const KEPT_MS = 60_000; // for the browser to save the file

// Nothing if it fails, and then the banner says why.
export async function subtitles({ target, sentences }, times, format) {
  const body = JSON.stringify({ format, target_lang: target.code, sentences: times.timed(sentences, gapOf(target.unit)) });
  try {
    const response = await fetch(address("subtitles"), { method: "POST", body });
    if (!response.ok) throw new Error((await response.json()).detail);
    trouble("download");
    return await response.blob();
  } catch (error) {
    trouble("download", `The subtitles cannot be made: ${error instanceof TypeError ? "the server cannot be reached" : error.message}.`);
  }
}

export async function download(panel, times, format) {
  const file = await subtitles(panel, times, format);
  if (!file) return;
  const href = URL.createObjectURL(file);
  html("a", { href, download: `${times.fileName.replace(/\.\w+$/, "")}.${panel.target.code}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), KEPT_MS);
}
