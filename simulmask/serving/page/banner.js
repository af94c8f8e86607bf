// What is wrong just now. Each cause stays until it is itself mended.
import { $ } from "./dom.js";

const causes = new Map();

// No `text` means that it is mended. A new connection may mend any cause but "sound" and "download".
export function trouble(cause, text) {
  causes.delete(cause);
  if (text) causes.set(cause, text);
  const [latest, shown] = [...causes].at(-1) ?? [];
  $("trouble").hidden = !shown;
  $("trouble").firstElementChild.textContent = shown ?? "";
  $("retry").hidden = ["sound", "download"].includes(latest);
}

export function forgetTroubles() {
  for (const cause of [...causes.keys()]) trouble(cause);
}
