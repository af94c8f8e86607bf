// Sound goes to the server's Whisper, and its words come back as if they had been typed.
import { Link } from "./link.js";

// Resolves to a function that stops it.
export async function listen({ onReady, onWord, onEnd }) {
  if (!navigator.mediaDevices) throw new Error("browsers allow it only on localhost or over https");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  const context = new AudioContext();
  const release = () => {
    stream.getTracks().forEach((track) => track.stop());
    if (context.state !== "closed") context.close();
  };
  const end = (trouble) => {
    release();
    onEnd(trouble);
  };
  await context.audioWorklet.addModule("recorder.js");
  const link = new Link("listen", { rate: Math.round(context.sampleRate) }, (message) => {
    if (message.type === "ready") onReady();
    if (message.type === "word") onWord(message.text);
    if (message.type === "done") end();
  }, end);
  const recorder = new AudioWorkletNode(context, "recorder", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
  recorder.port.onmessage = ({ data }) => link.send(data);
  context.createMediaStreamSource(stream).connect(recorder);
  return () => {
    recorder.port.onmessage = null;
    release();
    link.send({ type: "end" });
  };
}
