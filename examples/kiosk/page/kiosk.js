// The status bar and help notices. This module is stateless: it renders from `visit` and `camera`.

import { camera, hub, maintainConnection, now } from "./hub.js";
import { $, blockTaps, order, queryAll, showScreen } from "./shop.js";
import { CALL_UNAVAILABLE_TEXT, callStaff, getCallStatus, registerCallHandlers } from "./staff.js";
import {
  GRACE_PERIOD_S,
  ORDER_STEPS,
  answerConsent,
  endVisit,
  isInteracting,
  resumeVisit,
  suspendedOrder,
  updateVisit,
  visit,
  withdrawConsent,
} from "./visit.js";

const CAMERA_STATUS_TEXTS = {
  reading: "Your expression is being read.",
  stopped: "Reading has stopped. The camera reads no expression unless you agree.",
  "by-consent": "A camera notices that someone is here. It reads no expression unless you agree.",
  "presence-only": "A camera notices that someone is here. It never reads expressions.",
  offline: "Camera help is unavailable. You can still buy a ticket.",
  paused: "The camera is paused, so its help is unavailable. You can still buy a ticket.",
  lost: "The camera is not working, so its help is unavailable. You can still buy a ticket.",
  "out-of-service": "Camera help is unavailable.",
};
const CONSENT_REFUSED_TEXT = "The camera cannot tell which face is yours, so nothing is being read.";
const NO_FACE_TEXT = "The camera cannot see you, so nothing is being read.";

const isOrdering = () => ORDER_STEPS.includes(order.screen);
/** Return whether `help` may be shown: help that came from the face lasts only while the face is being read. */
const isAllowed = (help) => !help?.isFromFace || (visit.consentGranted && camera.hasConsent);
const isSimpleView = () => visit.simpleViewChoice ?? visit.simplification?.isPending === false;
/** Show `text` in the help panel while `isValid()` returns true. */
const showNotice = (text, isValid, offersStaff = false) => (visit.notice = { text, isValid, offersStaff });

function setText(selector, text) {
  if ($(selector).textContent !== text) $(selector).textContent = text; // a live region is announced on every write
}

function setVisible(selector, isVisible) {
  for (const element of queryAll(selector)) {
    if (!isVisible && element.contains(document.activeElement)) $(`#${order.screen} h1`)?.focus();
    if (element.hidden === Boolean(isVisible)) element.hidden = !isVisible;
  }
}

function updatePage() {
  updateVisit();
  if (isOrdering() && camera.face && visit.lastTouchAt > (visit.nextProgressAt ?? 0)) {
    hub.signal("progress"); // resets the behavior's inactivity timer
    visit.nextProgressAt = now() + 1;
  }
  if (!isAllowed(visit.simplification)) visit.simplification = null;
  if (visit.simplification?.isPending && !isInteracting() && isOrdering() && visit.simpleViewChoice === undefined) {
    visit.simplification.isPending = false;
    if (!visit.notice && !getCallStatus()) showNotice(visit.simplification.text, () => isSimpleView() && isOrdering());
  }
  if (!visit.notice?.isValid()) visit.notice = null;
  visit.hadConsent ||= visit.consentGranted && camera.hasConsent;
  renderPage();
}

function renderPage() {
  const { screen } = order;
  const { notice } = visit;
  const mode = screen === "out-of-service" ? screen : (camera.outage ?? hub.hello.mode);
  const isConsentMode = mode === "by-consent";
  const cameraStatus = camera.hasConsent ? "reading" : isConsentMode && visit.hadConsent ? "stopped" : mode;
  setText("#camera-status", CAMERA_STATUS_TEXTS[cameraStatus]);
  setText("#help-text", [...new Set([notice?.text, getCallStatus()])].filter(Boolean).join(" "));
  setText("#destination h1", visit.isRecovering ? "Which island was it?" : "Where to?");
  setText("#countdown", String(Math.ceil(visit.deadline - now())));
  setVisible("#stop-reading", camera.hasConsent);
  setVisible("#request-consent", isConsentMode && !camera.hasConsent && isOrdering() && !visit.isRecovering);
  if (screen === "welcome" && $("#consent").hidden === isConsentMode) blockTaps(); // “Yes” replaces “Start”
  setVisible("#consent", isConsentMode);
  setVisible("#no-consent", !isConsentMode);
  setVisible("#staff-offer", notice?.offersStaff);
  setVisible("#recover-order", suspendedOrder && !visit.isRecovering && ["welcome", "destination"].includes(screen));
  setVisible("#scripted-badge", hub?.hello.scripted);
  $("#camera-status").classList.toggle("reading", camera.hasConsent);
  $("#simple-view").ariaPressed = document.documentElement.classList.toggle("simple-view", isSimpleView());
  if ($("#timeout").open !== (screen === "timeout")) $("#timeout")[screen === "timeout" ? "show" : "close"]();
}

function handleCallClick() {
  if (!hub) return showNotice(CALL_UNAVAILABLE_TEXT, () => !hub);
  Object.assign(visit, { notice: null, staffOffered: true });
  callStaff();
}

const CLICK_HANDLERS = {
  "#begin": () => showScreen("welcome"),
  "#start, #decline": () => answerConsent(false),
  "#agree": () => answerConsent(true) || showNotice(NO_FACE_TEXT, () => !camera.face?.greeted),
  "#request-consent": () => showScreen("welcome"),
  "#stop-reading": withdrawConsent,
  "#simple-view": () => (visit.simpleViewChoice = !isSimpleView()),
  "#no-thanks": () => {
    visit.notice = null;
    hub?.signal("no_thanks");
  },
  "#recover-order, #resume": () => resumeVisit({ recover: true }),
  "[data-call-staff]": handleCallClick,
  "[data-end-visit]": () => endVisit(),
};
for (const [selector, handler] of Object.entries(CLICK_HANDLERS)) {
  for (const button of queryAll(selector)) button.onclick = handler;
}
for (const button of queryAll("#stop-reading, #simple-view, #staff-offer button")) {
  button.addEventListener("click", blockTaps);
}

/** Handle the actions of kiosk.yaml. An action has a `person` if it came from that person's face. */
function registerHubHandlers(client) {
  client.on("greet", () => {
    if (camera.face) camera.face.greeted = true;
    visit.nextProgressAt = 0; // the behavior has been reset
    if (order.screen === "idle") resumeVisit();
  });
  client.on("forget", ({ data }) => {
    if (order.screen === "timeout" && !order.destination) visit.deadline = now() + (data.grace ?? GRACE_PERIOD_S);
  });
  client.on("simplify", ({ data, person }) => {
    if (isOrdering()) visit.simplification ??= { text: data.text, isFromFace: Boolean(person), isPending: true };
  });
  client.on("offer_staff", ({ data, person }) => {
    const offer = { isFromFace: Boolean(person) || visit.simplification?.isFromFace };
    if (visit.staffOffered || getCallStatus() || !isOrdering() || !isAllowed(offer)) return;
    visit.staffOffered = true;
    showNotice(data.text, () => isOrdering() && isAllowed(offer), true);
  });
  client.onMessage("error", ({ code, message }) => {
    if (code !== "unavailable" || !message.startsWith("consent:") || !visit.consentGranted) return;
    visit.consentGranted = false;
    showNotice(CONSENT_REFUSED_TEXT, isOrdering);
  });
  client.onMessage("forget", () => endVisit()); // the operator's command
  registerCallHandlers(client);
  client.onMessage("*", updatePage);
}

endVisit();
updatePage();
addEventListener("click", updatePage);
setInterval(updatePage, 200);
maintainConnection(registerHubHandlers, (error) => {
  if (error) setText("#error-message", error);
  if (Boolean(error) !== (order.screen === "out-of-service")) endVisit(error ? "out-of-service" : "idle");
});
