// The page of `hci demo --browser`. It has its own session, with one connection for frames and one for the behavior.

import { connect } from "/client.js";
import { initEditor } from "/editor.js";
import { $, createElement, setMessage } from "/elements.js";

const CLIP_FALLBACK_STATES = ["denied", "no-camera", "busy", "insecure"];
const UNSURE_HINTS = {
  ambiguous: "No clear expression",
  turned_away: "Face the camera",
  too_dark: "It is too dark",
  too_small: "Come closer",
  covered: "Something covers the face",
  out_of_sight: "The face is out of sight",
};
const NEW_ADDRESS_HINT = "Open the whole address that `hci demo --browser` printed last: each run has a new one.";

const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
const sessionName = crypto.getRandomValues(new Uint8Array(16)).reduce((hex, byte) => hex + byte.toString(16).padStart(2, "0"), "");
const connectionOptions = { url: `/ws?session=${sessionName}`, token, wait: true };
const client = connect(connectionOptions);
const video = $("video");
const readings = new Map();
const cueRows = new Map();
const gestureTiles = new Map();
let camera;
let clipUrl;
let isPlayingClip = false;
let isClipFallback = false; // the clip plays because the camera is unavailable
let connectionError;

function useCamera() {
  camera?.stop();
  isPlayingClip = isClipFallback = false;
  video.removeAttribute("src");
  setMessage($("#notice"), "");
  camera = client.useCamera({ video });
}

async function playClip(reason = "") {
  camera?.stop();
  isPlayingClip = true;
  isClipFallback = Boolean(reason);
  setMessage($("#notice"), reason && `${reason} The clip plays instead.`);
  try {
    clipUrl ??= URL.createObjectURL(await (await fetch("/clip.mp4")).blob());
  } catch {
    return setMessage($("#overlay"), "The clip could not be loaded.");
  }
  if (!isPlayingClip) return;
  video.src = clipUrl;
  camera = client.useCamera({ video });
}

function showOverlay() {
  const { state, reason } = camera;
  const isQuiet = state === "on" || (isPlayingClip && ["asking", "off"].includes(state));
  setMessage($("#overlay"), connectionError ?? (isQuiet ? "" : reason));
}

function showCamera({ state, reason }) {
  if (CLIP_FALLBACK_STATES.includes(state) && !isPlayingClip) return playClip(reason);
  const isOn = state === "on";
  showOverlay();
  setMessage($("#source-label"), !isOn ? "" : isPlayingClip ? "A clip of a person who does not exist" : "Your camera");
  $("#viewport").classList.toggle("mirrored", !isPlayingClip);
  $("#toggle-source").textContent = isPlayingClip ? "Use my camera" : "Play the clip";
}

function showPeople() {
  const reading = [...readings.values()].find((candidate) => candidate.primary);
  const { emotion, scores, unsure } = reading ?? {};
  document.body.dataset.emotion = emotion ?? "";
  $("#emotion").textContent = emotion ?? (reading ? "unsure" : client.connected ? "nobody in view" : "…");
  $("#emotion-detail").textContent = emotion ? `Score ${Math.round(100 * scores[emotion])}%` : (UNSURE_HINTS[unsure] ?? "");
  $("svg").setAttribute("viewBox", `0 0 ${video.videoWidth || 1} ${video.videoHeight || 1}`);
  const visibleReadings = [...readings.values()].filter((candidate) => candidate.unsure !== "out_of_sight");
  $("svg").replaceChildren(...visibleReadings.map(createFaceBox));
  for (const [name, row] of cueRows) showCue(row, reading?.cues[name], name === "valence");
}

function createFaceBox({ box: [x, y, width, height], primary }) {
  const rect = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  const attributes = { x, y, width, height, rx: width / 8, class: primary ? "primary" : "other" };
  for (const [name, value] of Object.entries(attributes)) rect.setAttribute(name, value);
  return rect;
}

function showCue(row, value, isSigned) {
  const barEdges = [0, value ?? 0].map((edge) => (isSigned ? 50 + 50 * edge : 100 * edge));
  row.style.setProperty("--left", `${Math.min(...barEdges)}%`);
  row.style.setProperty("--right", `${100 - Math.max(...barEdges)}%`);
  row.classList.toggle("active", Math.abs(value) >= 0.5);
  row.lastChild.textContent = value === undefined ? "–" : (Math.round(100 * value) / 100).toFixed(2);
}

function renderVocabulary({ vocabulary }) {
  for (const [name, title] of Object.entries(vocabulary.cues)) {
    const children = [
      createElement("dt", name),
      createElement("dd", "", { className: "bar" }),
      createElement("dd", "–", { className: "value" }),
    ];
    cueRows.set(name, createElement("div", children, { title }));
  }
  for (const [name, title] of Object.entries(vocabulary.gestures)) {
    gestureTiles.set(name, createElement("li", [createElement("b", "0"), name], { title }));
  }
  $("#cues").replaceChildren(...cueRows.values());
  $("#gestures").replaceChildren(...gestureTiles.values());
}

function showGesture({ name }) {
  const tile = gestureTiles.get(name);
  tile.firstChild.textContent++;
  tile.animate([{ background: "#6cb6ff", color: "#0d1118", offset: 0 }], { duration: 1200, easing: "ease-in" });
}

function showConnectionStatus(text, isConnected = false) {
  setMessage($("#connection-status"), text);
  $("#connection-status").classList.toggle("connected", isConnected);
}

function setConnectionError(message) {
  connectionError = message;
  showConnectionStatus(message ? "Not connected" : "Connected", !message);
  showOverlay();
}

client.onMessage("camera", showCamera);
client.onMessage("gesture", showGesture);
client.onMessage("hello", renderVocabulary);
client.onMessage("status", ({ fps }) =>
  showConnectionStatus(fps ? `${Math.round(fps)} frames a second` : "Connected", true),
);
client.onMessage("hello", () => setConnectionError(undefined));
client.onMessage("disconnected", ({ reason }) =>
  setConnectionError(`Not connected (${reason}). This page keeps trying. Did you restart the demo? ${NEW_ADDRESS_HINT}`),
);
client.onMessage("error", ({ message }) => showConnectionStatus(message));
client.onMessage("*", (message) => {
  if (message.type === "reading") readings.set(message.person, message);
  else if (message.type === "person.left") readings.delete(message.person);
  else if (message.type === "hello" || message.type === "disconnected") readings.clear();
  else return;
  showPeople();
});
client.closed.catch((error) => {
  setConnectionError(error.code === "wrong-token" ? `This address is incomplete or old. ${NEW_ADDRESS_HINT}` : error.message);
  $("#toggle-source").hidden = $("#notice").hidden = true;
});

$("#toggle-source").onclick = () => (isPlayingClip ? useCamera() : playClip());
$("#hub-host").textContent = location.host;
addEventListener("hashchange", () => location.reload());
useCamera();
initEditor(connectionOptions, await (await fetch("/behavior.yaml")).text());

const retryCamera = () => isClipFallback && useCamera();
navigator.mediaDevices?.addEventListener("devicechange", retryCamera);
const cameraPermission = await navigator.permissions?.query({ name: "camera" }).catch(() => null);
cameraPermission?.addEventListener("change", retryCamera);
