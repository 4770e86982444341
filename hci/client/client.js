// The browser's client of a seen-hci hub. The hub serves it as /client.js, and index.d.ts describes it.
//
//   import { connect } from "http://127.0.0.1:8765/client.js";
//   const hub = connect({ token, behavior });
//   hub.on("offer_hint", (action) => show(action.data.text));
//   for await (const message of hub) console.log(message);

import { Camera } from "./camera.js";
import { diagnoseConnectionFailure } from "./reach.js";

const MODULE_URL = import.meta.url;
const PROTOCOL = 1;
const CLOSE_ENDED = 1000;
const CLOSE_ABNORMAL = 1006;
const CLOSE_TOO_BIG = 1009;
const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 2000;
const MAX_RETRY_AFTER_MS = 60000;
const PROBE_TIMEOUT_MS = 10000;
const KEEPALIVE_MS = 15000;
const IDLE_TIMEOUT_S = 5;
const SENDS_PER_QUARTER_SECOND = 20;
const MAX_QUEUED = 1000;
const MAX_LAG_S = 0.5;
const REPLACEABLE_TYPES = new Set(["reading", "tick", "status", "preview", "sessions"]);

/** `code` is "no-hub", "blocked", "wrong-token", "refused" or "fell-behind". */
export class HubError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "HubError";
    this.code = code;
  }
}

/** Connect to a hub, and reconnect whenever the connection breaks. */
export function connect(options = {}) {
  return new Client(options);
}

class Client {
  /** Whether there is a connection right now. */
  connected = false;
  /** The latest connection's `hello`. */
  hello = null;
  /** With `forever`: the HubError that the latest attempt would have ended in, if the hub refused this client. */
  refusal = null;
  /** Resolves when the source ends or on close(); rejects with a HubError. */
  closed;

  #url;
  #token;
  #session;
  #camera;
  #types;
  #wait;
  #forever;
  #behaviors; // [{definition, name, snapshot}]; a name comes from the hub's first snapshot of it
  #socket = null;
  #listeners = new Map();
  #inboxes = new Set();
  #uncommitted = [];
  #unsent = [];
  #unconfirmed = [];
  #lastSignalId = 0;
  #sentCount = 0;
  #t = 0;
  #retryDelay = FIRST_RETRY_MS;
  #lastDisconnected = null;
  #retryTimer;
  #keepaliveTimer;
  #watchdogTimer;
  #idleSeconds = 0;
  #settleClosed;
  #outcome = null;

  constructor({
    url = new URL("ws", MODULE_URL),
    token = "",
    behavior = [],
    types = null,
    wait = false,
    forever = false,
  }) {
    this.#url = new URL(url, globalThis.location?.href);
    this.#url.protocol = this.#url.protocol.replace("http", "ws");
    if (this.#url.pathname.endsWith("/")) this.#url.pathname += "ws";
    this.#token = token || this.#url.searchParams.get("token") || "";
    this.#session = this.#url.searchParams.get("session");
    this.#url.search = this.#url.hash = "";
    this.#types = normalizeTypes(types);
    this.#wait = wait || forever;
    this.#forever = forever;
    this.#behaviors = [behavior ?? []].flat().map((definition) => ({ definition }));
    this.closed = new Promise(
      (resolve, reject) => (this.#settleClosed = (error) => (error ? reject(error) : resolve())),
    );
    // A page cannot ping, and only a send detects a half-open connection.
    this.#keepaliveTimer = setInterval(() => this.connected && this.subscribe(this.#types), KEEPALIVE_MS);
    this.#watchdogTimer = setInterval(() => this.#checkIdleTimeout(), 1000);
    queueMicrotask(() => this.#open());
  }

  /** Call `callback` with each action of this name. Returns a function that stops that. */
  on(action, callback) {
    if (this.#types && !this.#types.includes("action")) this.subscribe([...this.#types, "action"]);
    return this.#addListener(`action:${action}`, callback);
  }

  /** Call `callback` with each message of this type, or of any with "*". Returns a function that stops that. */
  onMessage(type, callback) {
    return this.#addListener(type, callback);
  }

  /** Send the camera's frames to a hub with `--source push`, in place of any earlier camera's. It never throws. */
  useCamera(options = {}) {
    this.#camera?.stop();
    const transport = {
      isReady: () => this.connected && !this.#socket.bufferedAmount, // a frame that had to queue would be stale
      send: (frame) => this.#socket.send(frame),
      onStateChange: ({ state, reason }) => this.#deliverMessage({ type: "camera", t: this.#t, state, reason }),
    };
    this.#camera = new Camera(transport, options);
    if (this.#outcome) this.#camera.stop();
    else if (this.hello && !this.hello.session) this.#camera.stop("refused");
    return this.#camera;
  }

  /** Tell this client's behaviours, or the hub's if it brought none, that something happened. */
  signal(name, behavior = null) {
    if (typeof name !== "string" || !name || name.length > 200)
      throw new TypeError("a signal's name is a short string");
    const own = this.#behaviors.some((entry) => !behavior || !entry.name || entry.name === behavior);
    this.#send({ type: "signal", name, behavior, id: own ? ++this.#lastSignalId : null });
  }

  /** Report that the primary person agrees to be read, or no longer does. It ends with the connection. */
  consent(granted = true, person = null) {
    // After a reconnect, another person may be at the camera, so consent is never queued.
    if (this.connected) this.#send({ type: "consent", granted, person });
  }

  /** As the operator: "pause", "resume", "forget" or "calibrate". */
  control(command) {
    this.#send({ type: "control", command });
  }

  /** As the operator of a push hub: end a session, and refuse its name for `refuseFor` seconds. */
  endSession(name, refuseFor = 0) {
    this.#send({ type: "session.end", session: name, refuse_for: refuseFor });
  }

  /** Ask for other message types from now on. */
  subscribe(types) {
    this.#types = normalizeTypes(types);
    if (this.#socket) this.#send({ type: "subscribe", types: this.#types });
  }

  /** Disconnect, stop the camera and end the iteration. */
  close() {
    this.#finish();
  }

  async *[Symbol.asyncIterator]() {
    const inbox = new Inbox();
    this.#inboxes.add(inbox);
    this.closed.catch(() => {}); // the loop below throws it
    try {
      while (inbox.queue.length || !this.#outcome) {
        if (inbox.overflowed) throw new HubError("fell-behind", "unread changes and actions were dropped");
        if (inbox.queue.length) yield inbox.queue.shift();
        else await new Promise((resolve) => (inbox.wake = resolve));
      }
      if (this.#outcome.error) throw this.#outcome.error;
    } finally {
      this.#inboxes.delete(inbox);
    }
  }

  #addListener(key, callback) {
    if (!this.#listeners.has(key)) this.#listeners.set(key, new Set());
    this.#listeners.get(key).add(callback);
    return () => this.#listeners.get(key).delete(callback);
  }

  #buildUrl(token) {
    const url = new URL(this.#url);
    if (token) url.searchParams.set("token", token);
    if (this.#session) url.searchParams.set("session", this.#session);
    if (this.#types) url.searchParams.set("types", this.#types.join(","));
    if (this.#behaviors.length) url.searchParams.set("watch", "false");
    url.search = url.search.replaceAll("+", "%20"); // a hub does not decode + as a space
    return url;
  }

  // A browser hides why a WebSocket failed, and slows down those that keep failing, so plain HTTP asks first.
  async #open() {
    let token;
    try {
      token = typeof this.#token === "function" ? await this.#token() : this.#token;
    } catch (error) {
      return this.#handleDisconnect(null, `the token function failed: ${error}`);
    }
    if (this.#outcome) return;
    const probe = this.#buildUrl(token);
    probe.protocol = probe.protocol.replace("ws", "http");
    probe.search += probe.search ? "&check" : "?check";
    // Without a token, the site's cookies authenticate. A browser hides the response to a request with cookies from an
    // origin that the hub does not allow, so a second request without them gets the reason.
    const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
    const request = (credentials) => fetch(probe, { signal, credentials });
    const result = await (token ? request("same-origin") : request("include").catch(() => request("omit")))
      .then(async (response) => ({
        status: response.status,
        text: (await response.text()).trim(),
        retryAfterMs: Math.min(1000 * response.headers.get("Retry-After") || 0, MAX_RETRY_AFTER_MS),
      }))
      .catch((error) => diagnoseConnectionFailure(this.#url, error.name === "TimeoutError"));
    if (this.#outcome) return;
    if (result.status === 401) return this.#handleRefusal("wrong-token", result.text);
    if ([400, 403].includes(result.status)) return this.#handleRefusal("refused", result.text);
    if (result.status === 503) {
      this.#retryDelay = Math.max(this.#retryDelay, 2 * result.retryAfterMs); // the jitter halves it at most
      return this.#handleDisconnect(null, result.text);
    }
    if (![204, 426].includes(result.status)) {
      return this.#handleDisconnect(null, result.message ?? `no hub at ${this.#url}`, result.code === "blocked");
    }
    try {
      this.#socket = new WebSocket(this.#buildUrl(token));
    } catch (error) {
      return this.#handleDisconnect(null, `the browser blocks this page from ${this.#url}: ${error.name}`, true);
    }
    this.#socket.onmessage = (event) => this.#handleMessage(JSON.parse(event.data));
    this.#socket.onclose = ({ code, reason }) => {
      if (code === CLOSE_ENDED && !this.#forever) this.#finish();
      else if (code === CLOSE_TOO_BIG) this.#handleRefusal("refused", `a message was too big for the hub: ${reason}`);
      else this.#handleDisconnect(code, reason || "the connection was lost");
    };
  }

  // A frozen hub keeps its socket open but stops its once-a-second snapshot or status. Timer ticks are counted instead
  // of elapsed time, so that a page which was itself blocked reads its pending messages first.
  #checkIdleTimeout() {
    const expectsHeartbeat = this.#behaviors.length || !this.#types || this.#types.includes("status");
    this.#idleSeconds = this.connected && expectsHeartbeat ? this.#idleSeconds + 1 : 0;
    if (this.#idleSeconds < IDLE_TIMEOUT_S) return;
    this.#closeSocket();
    this.#handleDisconnect(CLOSE_ABNORMAL, "the hub has stopped answering");
  }

  #closeSocket() {
    if (!this.#socket) return;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
  }

  #handleRefusal(code, reason) {
    const refusal = new HubError(code, reason);
    if (!this.#forever) return this.#finish(refusal);
    this.#closeSocket();
    this.#retryDelay = MAX_RETRY_MS;
    if (reason !== this.refusal?.message) console.warn(refusal);
    this.#handleDisconnect(null, reason, false, refusal);
  }

  #handleDisconnect(code, reason, blocked = false, refusal = null) {
    if (this.#outcome) return;
    if (!this.hello && !this.#wait) return this.#finish(new HubError(blocked ? "blocked" : "no-hub", reason));
    this.connected = false;
    this.#uncommitted = [];
    this.#unsent = [...this.#unconfirmed.splice(0), ...this.#unsent].filter(({ type }) => type !== "consent");
    this.#retryTimer = setTimeout(() => this.#open(), this.#retryDelay * (0.5 + Math.random() / 2));
    this.#retryDelay = Math.min(2 * this.#retryDelay, MAX_RETRY_MS);
    const sameCause = this.#lastDisconnected?.blocked === blocked && refusal?.message === this.refusal?.message;
    this.refusal = refusal;
    if (sameCause) return;
    this.#lastDisconnected = { type: "disconnected", t: this.#t, code, reason, blocked };
    this.#deliverMessage(this.#lastDisconnected);
  }

  #finish(error) {
    if (this.#outcome) return;
    this.#outcome = { error };
    this.connected = false;
    clearTimeout(this.#retryTimer);
    clearInterval(this.#keepaliveTimer);
    clearInterval(this.#watchdogTimer);
    this.#closeSocket();
    this.#camera?.stop();
    this.#settleClosed(error);
    for (const inbox of this.#inboxes) inbox.wake();
  }

  // Our own behaviours' messages wait for the snapshot that follows them, and signals are kept until a snapshot
  // includes them. So the last snapshot always matches the delivered messages: nothing repeats or is skipped.
  #handleMessage(message) {
    this.#t = message.t;
    this.#idleSeconds = 0;
    if (message.type === "snapshot") return this.#commitSnapshot(message);
    if (message.type === "error" && message.code === "behavior") return this.#handleRefusal("refused", message.message);
    if (message.type === "reading") this.#camera?.rescaleBox(message);
    if (message.type === "hello") {
      if (message.protocol !== PROTOCOL)
        return this.#handleRefusal("refused", `the hub speaks protocol ${message.protocol}`);
      this.#handleHello(message);
    }
    if (this.#uncommitted.length || message.app === this.hello.client) this.#uncommitted.push(message);
    else this.#deliverMessage(message);
  }

  #handleHello(hello) {
    this.hello = hello;
    this.connected = true;
    this.#lastDisconnected = this.refusal = null;
    this.#retryDelay = FIRST_RETRY_MS;
    for (const { definition, snapshot } of this.#behaviors) {
      this.#socket.send(JSON.stringify({ type: "behavior", definition, snapshot }));
    }
    this.#socket.send(JSON.stringify({ type: "subscribe", types: this.#types })); // last, as it starts a waiting hub
    this.#flush();
    if (!hello.session) this.#camera?.stop("refused");
  }

  #commitSnapshot({ snapshots, signal }) {
    for (const [name, snapshot] of Object.entries(snapshots)) {
      const behavior =
        this.#behaviors.find((entry) => entry.name === name) ?? this.#behaviors.find((entry) => !entry.name);
      Object.assign(behavior, { name, snapshot });
    }
    this.#unconfirmed = this.#unconfirmed.filter(({ id }) => id > (signal ?? 0));
    for (const message of this.#uncommitted.splice(0)) this.#deliverMessage(message);
  }

  #deliverMessage(message) {
    const keys = [message.type, "*"];
    const isOwnAction = message.app === undefined || message.app === this.hello.client;
    if (message.type === "action" && isOwnAction) keys.push(`action:${message.name}`);
    for (const callback of keys.flatMap((key) => [...(this.#listeners.get(key) ?? [])])) {
      (async () => callback(message))().catch((error) => console.error(error));
    }
    for (const inbox of this.#inboxes) inbox.put(message);
  }

  #send(request) {
    if (this.#outcome) return;
    if (this.#unsent.length >= MAX_QUEUED) throw new HubError("refused", "too many messages are waiting for the hub");
    this.#unsent.push(request);
    this.#flush();
  }

  #flush() {
    while (this.connected && this.#unsent.length && this.#sentCount < SENDS_PER_QUARTER_SECOND) {
      const request = this.#unsent.shift();
      if (request.id) this.#unconfirmed.push(request);
      this.#socket.send(JSON.stringify(request));
      if (!this.#sentCount++) {
        setTimeout(() => {
          this.#sentCount = 0;
          this.#flush();
        }, 250);
      }
    }
  }
}

/** The queue of one `for await`, in which only REPLACEABLE_TYPES are replaced by newer messages. */
class Inbox {
  queue = [];
  overflowed = false;
  wake = () => {};

  put(message) {
    const isSameSeries = (other) => other.type === message.type && other.person === message.person;
    if (REPLACEABLE_TYPES.has(message.type) && Math.abs(message.t - this.queue.find(isSameSeries)?.t) > MAX_LAG_S) {
      this.queue = this.queue.filter((other) => !isSameSeries(other));
    }
    if (this.queue.length < MAX_QUEUED) this.queue.push(message);
    else this.overflowed = true;
    this.wake();
  }
}

function normalizeTypes(types) {
  return types && [types].flat().filter((type) => !["hello", "error", "disconnected", "camera"].includes(type));
}
