// The visit lifecycle. It has one rule: a new person id is a new visitor, who is asked for consent, and an order comes
// back only through the recovery step, which shows nothing of it.

import { camera, hub, now } from "./hub.js";
import { clearOrder, order, showScreen } from "./shop.js";

const INTERACTION_HOLD_S = 2; // automatic changes are deferred for this long after a touch
const INACTIVITY_TIMEOUT_S = 60;
const DEPARTURE_TIMEOUT_S = 10; // after the visitor's id is lost, until the behavior's `forget` sets the deadline
export const GRACE_PERIOD_S = 20;
export const ORDER_STEPS = ["destination", "passengers", "payment"];

/** All per-visitor state except the order. Each visit gets a new object, so no state carries over. */
export let visit;
/** The order of the previous visit. It is hidden, and restored only if its destination is named. */
export let suspendedOrder = null;

export const isInteracting = () => now() < visit.lastTouchAt + INTERACTION_HOLD_S;

/** Start a visit on `screen`, for whoever is the primary person now. */
function startVisit(screen, timeoutSeconds = INACTIVITY_TIMEOUT_S) {
  hub?.consent(false);
  hub?.signal("start_again");
  visit = {
    faceId: camera.face?.id, // undefined if the camera sees nobody
    lastTouchAt: -Infinity,
    deadline: now() + timeoutSeconds, // when the timeout dialog opens or, once it is open, expires
    step: "destination", // the screen to resume after a prompt
    consentAnswered: false,
    consentGranted: false,
    isRecovering: false, // the page is asking for the destination of `suspendedOrder`
    // kiosk.js adds the help state.
  };
  clearOrder();
  showScreen(screen);
}

/** End the visit, discard any suspended order, and show `screen`. */
export function endVisit(screen = "idle") {
  suspendedOrder = null;
  startVisit(screen);
}

/** Suspend the order and start a new visit, because the primary person's id has changed or is gone. */
function replaceVisit() {
  const { step, simpleViewChoice, staffOffered, isRecovering } = visit;
  if (order.destination) suspendedOrder = { order: { ...order }, step, simpleViewChoice, staffOffered };
  if (order.destination || isRecovering) suspendedOrder.expiresAt = now() + GRACE_PERIOD_S;
  if (order.screen === "idle") startVisit("idle"); // until the `greet` action
  else if (camera.face) startVisit("welcome");
  else if (order.screen === "welcome" && !suspendedOrder) startVisit("idle");
  else startVisit("timeout", DEPARTURE_TIMEOUT_S);
}

function handleDeadline() {
  if (["idle", "timeout"].includes(order.screen) || (order.screen === "welcome" && !order.destination)) return endVisit();
  withdrawConsent();
  visit.notice = null;
  visit.deadline = now() + GRACE_PERIOD_S;
  showScreen("timeout");
}

/** Show the recovery step if there is a suspended order, or else `visit.step`, after the consent prompt if needed. */
export function resumeVisit({ recover = false } = {}) {
  visit.isRecovering = recover && Boolean(suspendedOrder);
  visit.deadline = now() + INACTIVITY_TIMEOUT_S;
  showScreen(visit.isRecovering || visit.consentAnswered || visit.step === "ticket" ? visit.step : "welcome");
}

/** Record the answer to the consent prompt, and return whether consent was sent to the hub. */
export function answerConsent(granted) {
  visit.consentAnswered = true;
  visit.consentGranted = granted && Boolean(camera.face?.greeted); // excludes a passerby
  if (visit.consentGranted) hub.consent(true, camera.face.person);
  resumeVisit();
  return visit.consentGranted;
}

export function withdrawConsent() {
  visit.consentGranted = false;
  hub?.consent(false);
}

/** Restore `suspendedOrder` if the selected destination matches. There is one attempt: a mismatch starts a new order. */
function verifyRecovery() {
  if (suspendedOrder.order.destination === order.destination) {
    const { step, simpleViewChoice = visit.simpleViewChoice, staffOffered = visit.staffOffered } = suspendedOrder;
    Object.assign(order, suspendedOrder.order);
    Object.assign(visit, { step, simpleViewChoice, staffOffered });
  } else {
    visit.notice = { text: "That was not the island, so this is a new order.", isValid: () => visit.step === "passengers" };
  }
  resumeVisit();
}

/** Update the visit from the camera state and the timeouts. */
export function updateVisit() {
  if (order.screen === "out-of-service") return;
  if (!camera.outage && camera.face?.id !== visit.faceId) replaceVisit();
  if (camera.outage && visit.consentGranted) visit.consentGranted = visit.consentAnswered = false;
  if (now() > visit.deadline) handleDeadline();
  if (now() > suspendedOrder?.expiresAt && !visit.isRecovering && order.screen !== "timeout") suspendedOrder = null;
  const needsConsentPrompt = !visit.consentAnswered && !visit.isRecovering && ORDER_STEPS.includes(order.screen);
  if (needsConsentPrompt && camera.face && !camera.outage && !isInteracting()) {
    visit.notice = { text: "Reading was cut off. Your order is still here.", isValid: () => !visit.consentAnswered };
    showScreen("welcome");
  }
}

function recordTouch() {
  visit.lastTouchAt = now();
  if (order.screen !== "timeout") visit.deadline = now() + INACTIVITY_TIMEOUT_S;
}

for (const type of ["pointerdown", "keydown", "click"]) addEventListener(type, recordTouch, true);
document.addEventListener("screenchange", () => {
  if (ORDER_STEPS.includes(order.screen) || order.screen === "ticket") visit.step = order.screen;
  if (order.screen === "ticket") {
    hub?.signal("paid");
    withdrawConsent();
  }
  if (order.screen === "passengers" && visit.isRecovering) verifyRecovery();
  if (order.destination) suspendedOrder = null;
});
