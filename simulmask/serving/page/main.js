// The source box is the one input: typing, the replay and the microphone all write into it.
import { address } from "./link.js";
import { Microphone } from "./microphone.js";
import { Panel } from "./panel.js";
import { endsInStop, toTranslate } from "./text.js";

const WORD_MS = 400; // 150 words a minute
const CHARACTER_MS = 220;

const $ = (id) => document.getElementById(id);
const source = $("source");
let about;
let panels = [];
let replaying;
let microphone;
let isBeingTyped = true; // the last edit was a keystroke at the very end

function trouble(text) {
  $("trouble").hidden = !text;
  $("trouble").firstElementChild.textContent = text;
}

const gap = () => (about.source.unit === "word" ? " " : "");
const ending = () => (/(^|\n\s*\n)\s*$/.test(source.value) ? "" : "\n\n");

function update(pause) {
  const text = toTranslate(source.value, gap(), isBeingTyped);
  for (const panel of panels) panel.translate(panel.root.hidden ? "" : text, pause);
  const isOpen = ending() && !(endsInStop(source.value) && endsInStop(text) && /\s$/.test(text));
  $("finish").hidden = !isOpen || Boolean(replaying || microphone);
}

function say(text, pause) {
  source.value += text;
  source.scrollTop = source.scrollHeight;
  isBeingTyped = true;
  update(pause);
}

// An empty line ends a sentence. Only this old command keeps the box's own undo.
function finish() {
  source.focus();
  source.setSelectionRange(source.value.length, source.value.length);
  document.execCommand("insertText", false, ending());
}

function showRunning(button, isRunning, name) {
  button.classList.toggle("running", isRunning);
  button.textContent = isRunning ? `Stop the ${name}` : button.dataset.label;
}

function stopReplay() {
  replaying = clearInterval(replaying);
  showRunning($("replay"), false);
}

function dropMicrophone() {
  microphone = microphone?.abort();
  showRunning($("microphone"), false);
  $("hint").textContent = "";
}

function clear() {
  stopReplay();
  dropMicrophone();
  trouble("");
  source.value = "";
  update();
}

function toggleReplay() {
  if (replaying) {
    stopReplay();
    return update();
  }
  clear();
  const words = about.sample.join(gap()).match(gap() ? /\S+/g : /./gu);
  replaying = setInterval(() => {
    say(words.shift() + (words.length ? gap() : "\n\n"));
    if (!words.length) stopReplay();
  }, gap() ? WORD_MS : CHARACTER_MS);
  showRunning($("replay"), true, "replay");
}

function toggleMicrophone() {
  if (microphone) {
    $("hint").textContent = "Finishing…";
    return microphone.stop();
  }
  stopReplay();
  trouble("");
  showRunning($("microphone"), true, "microphone");
  $("hint").textContent = "Loading the speech model…";
  microphone = new Microphone({
    onReady: () => ($("hint").textContent = "Listening."),
    onWord: (word, pause) => say((/\S$/.test(source.value) ? gap() : "") + word + gap(), pause),
    onEnd: (problem) => {
      dropMicrophone();
      if (problem) trouble(problem);
      else say(ending());
    },
  });
}

function onLost(text) {
  stopReplay();
  trouble(text);
}

// A second policy that shows a contrast with the first.
function rival(name, settings) {
  return name === "wait_k" ? { name, k: settings.k < 5 ? settings.k + 4 : 2 } : { name: "wait_k" };
}

// At every new connection too, since another server may have taken the address.
async function meetServer() {
  let told;
  try {
    const response = await fetch(address("about"));
    told = await response.json();
    if (!response.ok) return trouble(`Refused: ${told.detail}. Add #token=… to the address.`);
  } catch {
    return trouble("The server cannot be reached.");
  }
  if (JSON.stringify(told) === JSON.stringify(about)) return;
  about = told;
  $("pair").textContent = `${about.source.name} → ${about.target.name}`;
  $("model").textContent = `${about.model} · cache: ${about.cache}`;
  $("replay").hidden = !about.sample.length;
  $("microphone").hidden = !about.speech;
  const [name, settings] = Object.entries(about.policies)[0];
  for (const panel of panels) panel.translate("");
  panels = [{ name }, rival(name, settings)].map((policy) => new Panel(about, policy, { onLost, onReady: meetServer }));
  $("panels").replaceChildren(...panels.map((panel) => panel.root));
  source.lang = about.source.code;
  source.disabled = false;
  source.focus();
  compare();
}

function compare() {
  panels[1].root.hidden = !$("compare").checked;
  update();
}

const isAtEnd = () => !source.value.slice(source.selectionStart).trim();

function edited(event) {
  if (event.isComposing) return;
  stopReplay();
  trouble("");
  isBeingTyped = isAtEnd() && !/^(insertFrom|history)/.test(event.inputType);
  update();
}

for (const button of document.querySelectorAll("button")) button.dataset.label = button.textContent;
source.oninput = edited;
source.addEventListener("compositionend", edited);
source.onbeforeinput = (event) => {
  if (event.inputType !== "insertLineBreak" || !isAtEnd() || !ending()) return;
  event.preventDefault();
  finish();
};
$("finish").onclick = finish;
$("replay").onclick = toggleReplay;
$("microphone").onclick = toggleMicrophone;
$("clear").onclick = () => {
  clear();
  source.focus();
};
$("compare").onchange = compare;
$("retry").onclick = window.onhashchange = async () => {
  trouble("");
  await meetServer();
  if (about && $("trouble").hidden) update();
};
meetServer();
