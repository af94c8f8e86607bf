// The way to the server. The token comes in the address's fragment, which is never sent as such.
export function address(path, query = {}) {
  const token = decoded(location.hash.match(/[#&]token=(.*)/)?.[1] ?? "");
  const url = new URL(path, location.href);
  url.search = new URLSearchParams({ ...query, ...(token && { token }) });
  return url;
}

// Not as a form is: a "+" stays one.
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// Holds messages back until the server is ready, and reports any end that was not asked for.
export class Link {
  #socket;
  #held = [];
  mostHeld = Infinity; // of more, the oldest go
  isReady = false;
  isClosed = false;

  constructor(path, query, onMessage, onLost) {
    const url = address(path, query);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    let last = {};
    this.#socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.type === "ready") {
        this.isReady = true;
        this.#held.splice(0).forEach((one) => this.#socket.send(one));
      }
      if (message.type === "done") this.isClosed = true;
      if (message.fatal) last = message;
      else onMessage(message);
    };
    this.#socket.onclose = () => {
      if (this.isClosed) return;
      this.isClosed = true;
      if (last.code === "idle") onLost(`The server hung up because ${last.message}. Your text is kept: just go on.`);
      else onLost(`The connection is lost${last.message ? `: ${last.message}` : ""}.`);
    };
  }

  send(message) {
    const data = message instanceof ArrayBuffer ? message : JSON.stringify(message);
    if (!this.isReady) this.#held.push(data);
    else if (!this.isClosed) this.#socket.send(data);
    if (this.#held.length > this.mostHeld) this.#held.shift();
  }

  close() {
    this.isClosed = true;
    this.#socket.onmessage = null;
    this.#socket.close();
  }
}
