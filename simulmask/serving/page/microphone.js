// The microphone, as the sound of a `Hearing`.
export class Microphone {
  name = "The microphone";
  #stream;

  async open(context) {
    this.#stream = await navigator.mediaDevices.getUserMedia({ audio: true });
    return new MediaStreamAudioSourceNode(context, { mediaStream: this.#stream });
  }

  close() {
    this.#stream?.getTracks().forEach((track) => track.stop());
  }
}
