// The source box is the one input: typing, the replay and the microphone all write into it.
import { address } from "./link.js";
import { listen } from "./microphone.js";
import { Panel } from "./panel.js";

const WORD_MS = 400; // 150 words a minute
const CHARACTER_MS = 220;
const HINT = "Enter ends a sentence.";

const $ = (id) => document.getElementById(id);
const source = $("source");
let about;
let panels = [];
let replaying;
let stopListening;

function trouble(text) {
  $("trouble").hidden = !text;
  $("trouble").firstElementChild.textContent = text;
}

const gap = () => (about.source.unit === "word" ? " " : "");

// The word being typed stays here, so that it can still be corrected.
function update() {
  const text = source.value;
  let end = text.length;
  while (gap() && end && /\S/.test(text[end - 1])) end--;
  for (const panel of panels) panel.translate(panel.root.hidden ? "" : text.slice(0, end));
}

function say(text) {
  source.value += text;
  source.scrollTop = source.scrollHeight;
  update();
}

function showRunning(button, isRunning, name) {
  button.classList.toggle("running", isRunning);
  button.textContent = isRunning ? `Stop the ${name}` : button.dataset.label;
}

function stopReplay() {
  replaying = clearInterval(replaying);
  showRunning($("replay"), false);
}

function replay() {
  if (replaying) return stopReplay();
  const words = about.sample.join(gap()).match(gap() ? /\S+/g : /./gu);
  source.value = "";
  replaying = setInterval(() => {
    say(words.shift() + (words.length ? gap() : "\n"));
    if (!words.length) stopReplay();
  }, gap() ? WORD_MS : CHARACTER_MS);
  showRunning($("replay"), true, "replay");
  trouble("");
  update();
}

async function toggleMicrophone() {
  const button = $("microphone");
  if (stopListening) {
    stopListening();
    stopListening = () => {};
    $("hint").textContent = "Finishing…";
    return;
  }
  const onEnd = (problem) => {
    stopListening = undefined;
    showRunning(button, false);
    $("hint").textContent = HINT;
    if (problem) trouble(problem);
    else if (source.value) say("\n");
  };
  stopReplay();
  trouble("");
  stopListening = () => {};
  showRunning(button, true, "microphone");
  $("hint").textContent = "Loading the speech model…";
  try {
    stopListening = await listen({
      onReady: () => ($("hint").textContent = "Listening."),
      onWord: (word) => say(word + gap()),
      onEnd,
    });
  } catch (error) {
    onEnd(`The microphone cannot be used: ${error.message}.`);
  }
}

function onLost(text) {
  stopReplay();
  trouble(text);
}

// A second policy that shows a contrast with the first.
function rival(name, settings) {
  return name === "wait_k" ? { name, k: settings.k < 5 ? settings.k + 4 : 2 } : { name: "wait_k" };
}

async function start() {
  try {
    const response = await fetch(address("about"));
    if (!response.ok) return trouble(`Refused: ${(await response.json()).detail}. Add #token=… to the address.`);
    about = await response.json();
  } catch {
    return trouble("The server cannot be reached.");
  }
  $("pair").textContent = `${about.source.name} → ${about.target.name}`;
  $("model").textContent = `${about.model} · cache: ${about.cache}`;
  $("replay").hidden = !about.sample.length;
  $("microphone").hidden = !about.speech;
  const [name, settings] = Object.entries(about.policies)[0];
  panels = [{ name }, rival(name, settings)].map((policy) => new Panel(about, policy, onLost));
  $("panels").replaceChildren(...panels.map((panel) => panel.root));
  source.lang = about.source.code;
  source.disabled = false;
  source.focus();
}

function edited(event) {
  if (event.isComposing) return;
  stopReplay();
  trouble("");
  // A pasted sentence is complete, though no space follows it.
  if (event.inputType === "insertFromPaste" && /[.!?。！？؟]["”»)]?$/.test(source.value)) source.value += "\n";
  update();
}

for (const button of document.querySelectorAll("button")) button.dataset.label = button.textContent;
source.oninput = edited;
source.addEventListener("compositionend", edited);
$("replay").onclick = replay;
$("microphone").onclick = toggleMicrophone;
$("clear").onclick = (event) => {
  source.value = "";
  edited(event);
  source.focus();
};
$("compare").onchange = () => {
  panels[1].root.hidden = !$("compare").checked;
  update();
};
$("retry").onclick = window.onhashchange = () => {
  trouble("");
  if (about) update();
  else start();
};
start();
