// The captions alone. They come from the window that opened this one, not from the server.
import { showCaptions } from "./captions.js";
import { $ } from "./dom.js";

const REST_MS = 2500; // after which the buttons and the pointer go
const STEP = 1.2;

const root = document.documentElement;
const channel = new BroadcastChannel(location.hash.slice(1));
let steps = 0;
let resting;

function zoom(by) {
  steps = Math.max(-5, Math.min(steps + by, 4));
  root.style.setProperty("--zoom", STEP ** steps);
}

function wake() {
  root.classList.remove("resting");
  clearTimeout(resting);
  resting = setTimeout(() => root.classList.add("resting"), REST_MS);
}

channel.onmessage = ({ data }) => {
  if (data === "ask") return;
  showCaptions(document.querySelector(".captions"), data);
  $("waiting").hidden ||= data.sentences.length > 0;
};
channel.postMessage("ask");
$("smaller").onclick = () => zoom(-1);
$("larger").onclick = () => zoom(1);
$("full").hidden = !document.fullscreenEnabled;
$("full").onclick = () => (document.fullscreenElement ? document.exitFullscreen() : root.requestFullscreen());
onpointermove = onpointerdown = onkeydown = wake;
wake();
