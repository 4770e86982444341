// What `hub.useCamera()` returns: it opens the camera, and scales, encodes and rate-limits its frames.

const DEFAULT_FPS = 15; // the recognizer's inference rate
const DEFAULT_PIXELS = 320 * 240;
const JPEG_QUALITY = 0.85;
const DEFAULT_CONSTRAINTS = { facingMode: "user", width: { ideal: 640 }, height: { ideal: 480 } };
const REASONS = {
  asking: "Waiting for permission to use the camera.",
  on: "The camera is on.",
  hidden: "No pictures are sent while this tab is hidden.",
  denied: "Permission to use the camera was refused. Allow it in the browser's settings for this site.",
  "no-camera": "No camera was found.",
  busy: "The camera gives no picture. Another program may be using it.",
  unplugged: "The camera was unplugged.",
  insecure: "A browser gives the camera only to pages on https or localhost.",
  refused: "This hub has a source of its own. Start it with --source push.",
  off: "The camera is off.",
};
const ERROR_STATES = {
  NotAllowedError: "denied",
  SecurityError: "denied",
  NotFoundError: "no-camera",
  OverconstrainedError: "no-camera",
};

export class Camera {
  state = "asking";
  reason = REASONS.asking;
  stream = null;
  video;

  #transport;
  #externalStream;
  #constraints;
  #pixels;
  #canvas = document.createElement("canvas");
  #scale = 1;
  #timer;
  #attempt = 0;
  #abortController = new AbortController();

  /** `transport` has `isReady()`, `send(bytes)` and `onStateChange(camera)`. */
  constructor(
    transport,
    { video, stream, constraints = DEFAULT_CONSTRAINTS, fps = DEFAULT_FPS, pixels = DEFAULT_PIXELS },
  ) {
    this.video = video ?? document.createElement("video");
    this.video.muted = this.video.playsInline = true;
    this.#transport = transport;
    this.#externalStream = stream ?? this.video.srcObject;
    this.#constraints = constraints;
    this.#pixels = pixels;
    const { signal } = this.#abortController;
    document.addEventListener("visibilitychange", () => this.#updateState(), { signal });
    const retryIf = (...states) => states.includes(this.state) && !this.#externalStream && this.#open();
    const onDeviceChange = () => retryIf("no-camera", "unplugged", "busy");
    const onPermissionChange = () => retryIf("denied");
    navigator.mediaDevices?.addEventListener("devicechange", onDeviceChange, { signal });
    queryCameraPermission().then((status) => status?.addEventListener("change", onPermissionChange, { signal }));
    this.#timer = setInterval(() => this.#captureFrame(), 1000 / Math.min(fps, 60));
    queueMicrotask(() => this.#open());
  }

  /** Stop sending, and turn off a camera that this opened. */
  stop(state = "off") {
    if (this.#abortController.signal.aborted) return;
    this.#abortController.abort();
    clearInterval(this.#timer);
    this.#releaseStream();
    this.#setState(state);
  }

  /** Convert a reading's box to the pixels of the video. */
  rescaleBox(reading) {
    if (this.#abortController.signal.aborted) return;
    reading.box = reading.box.map((value) => Math.round(value * this.#scale));
  }

  async #open() {
    if (this.#abortController.signal.aborted) return;
    if (!this.#externalStream && this.video.src) return this.#playVideo();
    if (!this.#externalStream && !navigator.mediaDevices) return this.#setState("insecure");
    const attempt = ++this.#attempt;
    this.#setState("asking");
    try {
      const stream = this.#externalStream ?? (await navigator.mediaDevices.getUserMedia({ video: this.#constraints }));
      if (attempt !== this.#attempt) return stopTracks(stream); // it was stopped while the browser asked
      this.stream = this.video.srcObject = stream;
    } catch (error) {
      if (attempt === this.#attempt) this.#setState(ERROR_STATES[error.name] ?? "busy");
      return;
    }
    for (const type of ["mute", "unmute", "ended"]) {
      this.#track?.addEventListener(type, () => this.#updateState(), { signal: this.#abortController.signal });
    }
    this.#playVideo();
  }

  #playVideo() {
    this.video.play().catch(() => {}); // it is interrupted if the camera is stopped at once
    this.#updateState(true);
  }

  get #track() {
    return this.stream?.getVideoTracks()[0];
  }

  async #updateState(isOpen = this.stream || ["on", "hidden"].includes(this.state)) {
    if (!isOpen) return;
    if (!this.stream || this.#track?.readyState === "live") {
      return this.#setState(document.hidden ? "hidden" : this.#track?.muted ? "busy" : "on");
    }
    this.#releaseStream();
    const attempt = this.#attempt;
    // Revoking the permission also ends the track.
    const revoked = (await queryCameraPermission())?.state === "denied" && !this.#externalStream;
    if (attempt === this.#attempt) this.#setState(revoked ? "denied" : "unplugged");
  }

  #releaseStream() {
    this.#attempt++;
    if (this.stream && !this.#externalStream) {
      stopTracks(this.stream);
      this.video.srcObject = null;
    }
    this.stream = null;
  }

  #setState(state) {
    if (state === this.state && state !== "asking") return;
    Object.assign(this, { state, reason: REASONS[state] });
    this.#transport.onStateChange(this);
  }

  #captureFrame() {
    const { video } = this;
    const { videoWidth, videoHeight } = video;
    if (this.#track?.readyState === "ended") this.#updateState(); // a track that the page stops sends no event
    if (this.state !== "on" || !this.#transport.isReady()) return;
    if (video.paused && this.stream) video.play().catch(() => {}); // a browser pauses one that is moved or out of sight
    if (video.paused || video.readyState < video.HAVE_CURRENT_DATA || !videoWidth) return;
    const scale = Math.min(1, Math.sqrt(this.#pixels / (videoWidth * videoHeight)));
    const [width, height] = [videoWidth, videoHeight].map((side) => Math.max(1, Math.round(side * scale)));
    if (this.#canvas.width !== width || this.#canvas.height !== height) Object.assign(this.#canvas, { width, height });
    this.#scale = videoWidth / width;
    const context = this.#canvas.getContext("2d", { alpha: false, willReadFrequently: true });
    context.imageSmoothingQuality = "medium";
    context.drawImage(video, 0, 0, width, height);
    this.#transport.send(encodeFrame(performance.now() / 1000, this.#canvas));
  }
}

// toBlob waits until the page is idle, which one that animates may never be.
function encodeFrame(t, canvas) {
  const jpeg = atob(canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const bytes = new Uint8Array(8 + jpeg.length);
  new DataView(bytes.buffer).setFloat64(0, t);
  for (let index = 0; index < jpeg.length; index++) bytes[8 + index] = jpeg.charCodeAt(index);
  return bytes;
}

function stopTracks(stream) {
  for (const track of stream.getTracks()) track.stop();
}

async function queryCameraPermission() {
  return navigator.permissions?.query({ name: "camera" }).catch(() => null);
}
