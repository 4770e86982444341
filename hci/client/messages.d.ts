// Written by `python -m hci.schemas docs/schema`, from hci/protocol.py.

/** A behaviour asks the app to do something. */
export interface Action {
  type: "action";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  behavior: string;
  name: string;
  /** As written in the behaviour. */
  data: Record<string, unknown>;
  /** Why, in words. */
  reason: string;
  /** The client that brought this behaviour; left out for a behaviour of the hub's own. */
  app?: number;
  /** From a hub that reads by consent: the person whose emotion, cue or gesture led to this. */
  person?: number;
}

/** The state of a running behaviour. */
export interface BehaviorStatus {
  name: string;
  /** The client that brought this behaviour; left out for a behaviour of the hub's own. */
  app?: number;
  states: Array<string>;
  state: string;
  /** Why it last moved. */
  reason: string | null;
  /** What would move it, in words. */
  waiting_for: Array<string>;
}

/** A client disconnected, which stopped its behaviour; for recorders. */
export interface BehaviorStopped {
  type: "behavior.stopped";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  behavior: string;
  app: number;
}

/** A behaviour's whole memory at this position in the stream, for recorders. Treat `memory` as opaque. */
export interface Checkpoint {
  type: "checkpoint";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  behavior: string;
  /** The client that brought this behaviour; left out for a behaviour of the hub's own. */
  app?: number;
  memory: Record<string, unknown>;
}

/** Consent was withdrawn, or its person cannot be verified. An app should drop their emotion, cues and gestures. */
export interface ConsentWithdrawn {
  type: "consent.withdrawn";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  person: number;
}

/** A person's debounced emotion has changed. */
export interface EmotionChanged {
  type: "emotion.changed";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  person: number;
  /** Null after a second of `unsure`. */
  emotion: "angry" | "disgust" | "fear" | "happy" | "neutral" | "sad" | "surprise" | null;
  previous: "angry" | "disgust" | "fear" | "happy" | "neutral" | "sad" | "surprise" | null;
  confidence: number;
}

/** What was wrong with a client's message. The connection stays open. */
export interface ErrorMessage {
  type: "error";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  code: "malformed" | "forbidden" | "behavior" | "snapshot" | "unavailable";
  message: string;
}

/** The operator sent `forget`: everyone has left, and every behaviour is reset. */
export interface Forget {
  type: "forget";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
}

/** A person has just made a movement, such as a nod. */
export interface Gesture {
  type: "gesture";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  person: number;
  /** `nod`, `shake`, `blink`, `wink`, `yawn`, or a gesture of your own analyzer. */
  name: string;
  /** Seconds that the gesture took. It ends at `t`. */
  duration: number;
}

/** Where a head points, to a tenth of a degree; all are zero when it is upright and faces the camera. */
export interface Head {
  /** Positive towards the right of the image. */
  yaw: number;
  /** Positive upwards. */
  pitch: number;
  /** Positive clockwise in the image. */
  roll: number;
  /** Whether the head points roughly at the camera. */
  facing: boolean;
}

/** The first message of every connection. */
export interface Hello {
  type: "hello";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  protocol: number;
  /** Another one means that the hub restarted, and that `t` and `person` start again. */
  run: string;
  /** The Unix time of `t` = 0. */
  started: number;
  mode: "emotion" | "presence-only" | "by-consent";
  /** Whether a script stands in for the camera. Say so wherever it shows. */
  scripted: boolean;
  /** This connection's number, which is the `app` of its own behaviours' messages. */
  client: number;
  role: "operator" | "app";
  paused: boolean;
  /** Whether this client may subscribe to `preview`. */
  preview: boolean;
  /** The person who is read by consent. */
  consent: number | null;
  people: Array<Presence>;
  behaviors: Array<BehaviorStatus>;
  /** What this hub can give, and so what a behaviour may name. */
  vocabulary: Vocabulary;
  /** Its name, if this hub takes frames from its clients. */
  session: string | null;
}

/** Someone came into view. */
export interface PersonEntered {
  type: "person.entered";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  /** Never reused, but for someone who left and was `remembered`. */
  person: number;
}

/** Someone is gone, and everything about them is forgotten, unless they are `remembered`. */
export interface PersonLeft {
  type: "person.left";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  person: number;
  /** True for the user of `--single-user`, who comes back as the same `person`. Otherwise left out. */
  remembered?: boolean;
}

/** A small grayscale image. */
export interface Picture {
  width: number;
  height: number;
  /** Base64 of one byte per pixel, row by row from the top. */
  pixels: string;
}

/** Someone who is in view. */
export interface Presence {
  person: number;
  primary: boolean;
  /** As of the last `emotion.changed`. */
  emotion: "angry" | "disgust" | "fear" | "happy" | "neutral" | "sad" | "surprise" | null;
}

/** What the camera sees, a few times a second: for the operator only, and only with `serve --preview`. */
export interface Preview {
  type: "preview";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  image: Picture;
  /** x, y, width and height in the pixels of `image`. */
  faces: Array<[number, number, number, number]>;
  eyes: Array<[number, number, number, number]>;
  /** The last event frame of the eye; mid-grey is no event. */
  events: Picture | null;
}

/** One person in one frame. */
export interface Reading {
  type: "reading";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  person: number;
  /** Whether behaviours follow this person. */
  primary: boolean;
  /** x, y, width and height in the upright image. */
  box: [number, number, number, number];
  /** Smoothed probabilities. Null whenever the face cannot be read: for any `unsure` but `ambiguous`. */
  scores: Record<"angry" | "disgust" | "fear" | "happy" | "neutral" | "sad" | "surprise", number> | null;
  /** Null when unsure. */
  emotion: "angry" | "disgust" | "fear" | "happy" | "neutral" | "sad" | "surprise" | null;
  /** Why there is no emotion; `not_read` means that the mode forbids it. */
  unsure: "ambiguous" | "turned_away" | "too_dark" | "too_small" | "covered" | "out_of_sight" | "not_read" | null;
  masked: boolean;
  /** Null for a close-up eye. */
  head: Head | null;
  /** Smoothed numbers, by name. A cue that cannot be seen is left out. */
  cues: Partial<Record<string, number>>;
  /** From 0 to 1, by MediaPipe's names. One that cannot be seen is left out, and so is the whole field unless blendshapes are turned on. */
  blendshapes: Partial<Record<string, number>> | null;
}

/** One session of a hub that takes frames from its clients. The rates are those of its `status`. */
export interface SessionSummary {
  name: string;
  /** A Unix time. */
  started: number;
  /** Zero while it waits for its visitor to come back. */
  connections: number;
  health: "waiting" | "ok" | "paused" | "stalled" | "lost" | "ended";
  people: number;
  fps: number;
  latency_ms: number;
  dropped: number;
}

/** Every session, once a second: for the operator only, and only with `serve --source push`. */
export interface Sessions {
  type: "sessions";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  sessions: Array<SessionSummary>;
  /** How many may have a connection at once. */
  limit: number;
  /** How many are admitted at the measured load. */
  capacity: number | null;
}

/** Something happened in the app, such as an answer being given. */
export interface Signal {
  type: "signal";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  name: string;
  /** The one behaviour that hears it; null for any. */
  behavior: string | null;
  /** The client that brought this behaviour; left out for a behaviour of the hub's own. */
  app?: number;
}

/** The state to send back after a reconnect. It follows each batch of the client's own behaviours' messages. */
export interface Snapshot {
  type: "snapshot";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  /** By behaviour name; treat each as opaque. */
  snapshots: Partial<Record<string, Record<string, unknown>>>;
  /** The `id` of this connection's last signal that they include. */
  signal: number | null;
}

/** A behaviour entered a state. */
export interface StateChanged {
  type: "state.changed";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  behavior: string;
  state: string;
  previous: string;
  /** Why, in words, such as `sad for 3.0 s`. */
  reason: string;
  /** The client that brought this behaviour; left out for a behaviour of the hub's own. */
  app?: number;
  /** From a hub that reads by consent: the person whose emotion, cue or gesture led to this. */
  person?: number;
}

/** Sent once a second, and at once for a new `health`, `consent` or warning. Rates cover the last second. */
export interface Status {
  type: "status";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
  /** Of the source; a stalled or lost one is being reopened. */
  health: "waiting" | "ok" | "paused" | "stalled" | "lost" | "ended";
  /** What is wrong with the source, in words. */
  detail: string | null;
  paused: boolean;
  /** The person who is read by consent. */
  consent: number | null;
  fps: number;
  /** Mean time from having a frame to having sent its messages. */
  latency_ms: number;
  /** Frames of a live source or a client that a newer one replaced, since the start. */
  dropped: number;
  /** Messages that slow subscribers got a newer one for, since the start. */
  skipped: number;
  /** Of one core, for the whole hub. */
  cpu_percent: number;
  memory_mb: number;
  subscribers: number;
  warnings: Array<string>;
  behaviors: Array<BehaviorStatus>;
  /** With `push`: whether the hub has room for another visitor. */
  accepting: boolean;
  /** With `push`: whether sessions get fewer than `--min-fps`. */
  overloaded: boolean;
}

/** Time has passed. It keeps timers running in an empty room. */
export interface Tick {
  type: "tick";
  /** Seconds on the source's clock; never decreases. */
  t: number;
  /** The path as given, or the device. */
  source?: string;
  /** Set by the hub, so that a gap shows. */
  seq?: number;
}

/** The cues and gestures that one recognizer can emit, each with its description. */
export interface Vocabulary {
  cues: Partial<Record<string, string>>;
  gestures: Partial<Record<string, string>>;
}

export type Topic =
  | "reading"
  | "emotion.changed"
  | "gesture"
  | "person.entered"
  | "person.left"
  | "state.changed"
  | "action"
  | "status"
  | "tick"
  | "signal"
  | "forget"
  | "consent.withdrawn"
  | "checkpoint"
  | "behavior.stopped"
  | "preview"
  | "sessions";

export type Command =
  | "pause"
  | "resume"
  | "forget"
  | "calibrate";

export type HubMessage =
  | Hello
  | Tick
  | Reading
  | EmotionChanged
  | Gesture
  | PersonEntered
  | PersonLeft
  | StateChanged
  | Action
  | Signal
  | Forget
  | ConsentWithdrawn
  | Checkpoint
  | BehaviorStopped
  | Snapshot
  | Status
  | Preview
  | Sessions
  | ErrorMessage;
