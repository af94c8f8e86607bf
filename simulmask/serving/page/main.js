// Joins the page's parts: voices write into the source, and each panel translates it.
import { forgetTroubles, trouble } from "./banner.js";
import { $ } from "./dom.js";
import { address } from "./link.js";
import { Panel } from "./panel.js";
import { Source } from "./source.js";
import { download, subtitles } from "./subtitles.js";
import { Voices } from "./voices.js";

let about; // what the server offers; the controls are disabled until it has said

const source = new Source($("source"), {
  onChange: translate,
  onEdit: () => voices.stopReplay(),
  onUndo: bringBack,
  isHearing: () => voices.isHearing,
});
const voices = new Voices(source, {
  onChange: showState,
  subtitles: () => subtitles(panels[0], source.times, "vtt"),
});
const panels = [0, 1].map((number) => new Panel(number, {
  onReady: meetServer,
  onLost: () => voices.stopReplay(),
  onProgress: showState,
  onCaptions: (panel, captions) => panel === panels[0] && voices.player?.show(captions),
  onDownload: (panel, format) => download(panel, source.times, format),
}));

function translate(pause) {
  const { text } = source;
  for (const panel of panels) panel.translate(text, pause);
  showState();
}

function showState() {
  if (!about) return;
  const shown = panels.filter((panel) => !panel.root.hidden);
  $("pair").textContent = `${about.source.name} → ${[...new Set(shown.map(({ target }) => target.name))].join(", ")}`;
  $("finish").hidden = voices.isSpeaking || !source.isOpen(shown.some((panel) => panel.hasOpenSentence));
  $("restore").hidden = !source.canBringBack;
  for (const panel of shown) panel.offerSubtitles({ hasTimes: source.times?.isEmpty === false, hasMore: voices.player?.hasMore });
}

// A second policy that shows a contrast with the first.
function rival(name, settings) {
  return name === "wait_k" ? { name, k: settings.k < 5 ? settings.k + 4 : 2 } : { name: "wait_k" };
}

// At every new connection too, since another server may have taken the address. True if one answered.
async function meetServer() {
  let told;
  try {
    const response = await fetch(address("about"));
    told = await response.json();
    if (!response.ok) return trouble("server", `Refused: ${told.detail}. Add #token=… to the address.`);
  } catch {
    return trouble("server", "The server cannot be reached.");
  }
  trouble("server");
  if (JSON.stringify(told) !== JSON.stringify(about)) takeOffer(told);
  return true;
}

function takeOffer(told) {
  const isFirst = !about;
  const [name, settings] = Object.entries(told.policies)[0];
  [{ name }, rival(name, settings)].forEach((policy, number) => panels[number].meet(told, policy));
  about = told;
  source.language = about.source;
  $("model").textContent = `${about.model} · cache: ${about.cache}`;
  $("replay").hidden = !about.sample.length;
  $("microphone").hidden = $("open").hidden = !about.speech;
  $("input").disabled = false;
  if (isFirst) {
    $("panels").append(...panels.map((panel) => panel.root));
    source.focus();
  }
  translate();
}

function bringBack() {
  voices.silence();
  source.bringBack();
  source.focus();
}

function play(file) {
  if (!(about && file)) return;
  if (about.speech) voices.play(file);
  else trouble("sound", "This server takes no speech.");
}

$("finish").onmousedown = (event) => event.preventDefault(); // the box keeps the focus, and the button its width
$("finish").onclick = () => source.finish();
$("replay").onclick = () => voices.toggleReplay(about);
$("microphone").onclick = () => voices.toggleMicrophone();
$("open").onclick = () => $("file").click();
$("file").onchange = ({ target }) => {
  play(target.files[0]);
  target.value = ""; // so that the same file can be opened again
};
$("restore").onclick = bringBack;
$("clear").onclick = () => {
  voices.silence();
  source.clear();
  source.focus();
};
$("compare").onchange = ({ target }) => {
  panels[1].root.hidden = !target.checked;
  translate();
};
$("retry").onclick = window.onhashchange = async () => {
  if (!(await meetServer())) return;
  forgetTroubles();
  translate();
};
// Left to itself, a browser would leave the page for the file.
window.ondragover = window.ondragleave = window.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") play(event.dataTransfer.files[0]);
};
meetServer();
