import type { Command, Hello, HubMessage, Topic, Action } from "./messages.js";

export type * from "./messages.js";

/** The connection broke. The next `hello` says that it is back. */
export interface Disconnected {
  type: "disconnected";
  t: number;
  /** The close code, if there was a connection to close. */
  code: number | null;
  reason: string;
  /** Whether it is the browser that keeps the page from the hub. */
  blocked: boolean;
}

export type CameraState =
  | "asking"
  | "on"
  | "hidden"
  | "denied"
  | "no-camera"
  | "busy"
  | "unplugged"
  | "insecure"
  | "refused"
  | "off";

/** The camera of `useCamera()` has another state. */
export interface CameraChanged {
  type: "camera";
  t: number;
  state: CameraState;
  /** A sentence to show. */
  reason: string;
}

export type Message = HubMessage | Disconnected | CameraChanged;
export type MessageOf<Type extends Message["type"]> = Extract<Message, { type: Type }>;
type MessageType = Topic | "hello" | "error" | "disconnected" | "camera";

export interface ConnectOptions {
  /** The app token or a session token. A function is called for each connection, so it can fetch a fresh one. */
  token?: string | (() => string | Promise<string>);
  /** By default ws://127.0.0.1:8765/ws. It may be relative to the page, as in "/hci/ws". */
  url?: string | URL;
  /** One or several, each an object or YAML text. */
  behavior?: string | object | readonly (string | object)[];
  /** `hello`, `error`, `disconnected` and `camera` always come. */
  types?: readonly MessageType[] | null;
  /** If there is no hub yet, wait for one instead of failing. */
  wait?: boolean;
  /** Wait for a hub, and for the next one when its source ends or it refuses this client. Only `close()` ends it. */
  forever?: boolean;
}

export interface CameraOptions {
  /** Where to show the video. One that has a `src` or a `srcObject` already is read as it is. */
  video?: HTMLVideoElement | null;
  /** A camera that the page holds already. It is never turned off for you. */
  stream?: MediaStream;
  /** Which camera to open; by default the one that faces the user. */
  constraints?: MediaTrackConstraints;
  /** By default 15. */
  fps?: number;
  /** Frames are scaled down to this many pixels; by default 320 × 240. */
  pixels?: number;
}

export interface Camera {
  readonly state: CameraState;
  /** A sentence to show. */
  readonly reason: string;
  readonly stream: MediaStream | null;
  /** Readings give their `box` in this video's pixels. */
  readonly video: HTMLVideoElement;
  /** Stop sending, and turn off a camera that this opened. */
  stop(): void;
}

export interface Client extends AsyncIterable<Message> {
  readonly connected: boolean;
  /** The latest connection's `hello`. */
  readonly hello: Hello | null;
  /** With `forever`: why the hub refused the latest attempt, if it did. */
  readonly refusal: HubError | null;
  /** Resolves when the source ends or on `close()`; rejects with a `HubError`. */
  readonly closed: Promise<void>;
  /** Call back with each action of this name. Returns a function that stops that. */
  on(action: string, callback: (action: Action) => unknown): () => void;
  /** Call back with each message of this type, or of any with "*". Returns a function that stops that. */
  onMessage<Type extends Message["type"]>(type: Type, callback: (message: MessageOf<Type>) => unknown): () => void;
  onMessage(type: "*", callback: (message: Message) => unknown): () => void;
  /** Send the camera's frames to a hub with `--source push`, in place of any earlier camera's. It never throws. */
  useCamera(options?: CameraOptions): Camera;
  /** Tell this client's behaviours, or the hub's if it brought none, that something happened. */
  signal(name: string, behavior?: string | null): void;
  /** Report that the primary person agrees to be read, or no longer does. It ends with the connection. */
  consent(granted?: boolean, person?: number | null): void;
  /** For the operator only. */
  control(command: Command): void;
  /** As the operator of a push hub: end a session, and refuse its name for `refuseFor` seconds. */
  endSession(name: string, refuseFor?: number): void;
  subscribe(types: readonly MessageType[] | null): void;
  /** Disconnect, stop the camera and end the iteration. */
  close(): void;
}

export class HubError extends Error {
  constructor(code: HubError["code"], message: string);
  readonly code: "no-hub" | "blocked" | "wrong-token" | "refused" | "fell-behind";
}

/** Connect to a hub, and reconnect whenever the connection breaks. */
export function connect(options?: ConnectOptions): Client;
