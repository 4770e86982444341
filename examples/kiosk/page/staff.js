// The call to staff. It belongs to the kiosk and not to a visit, so its status outlives the visitor and names no order.

import { hub, now } from "./hub.js";

const REPLY_TIMEOUT_S = 15; // also the minimum interval between calls
const CALL_LIFETIME_S = 120; // after the call, and again after each reply
const REPLY_TIMEOUT_TEXT = "Nobody has answered. Please ask at the ticket office, or call again.";
export const CALL_UNAVAILABLE_TEXT = "This machine cannot call anyone just now. Please ask at the ticket office.";

let call = null;

export function callStaff() {
  if (now() < call?.replyDeadline) return;
  call = { replyDeadline: now() + REPLY_TIMEOUT_S, expiresAt: now() + CALL_LIFETIME_S, isSent: false, reply: null };
}

/** Return the status text of the open call, or "" if there is none. */
export function getCallStatus() {
  if (!call || now() > call.expiresAt) return "";
  if (call.reply) return call.reply;
  if (!hub) return CALL_UNAVAILABLE_TEXT;
  return now() < call.replyDeadline ? "Calling…" : REPLY_TIMEOUT_TEXT;
}

/** Send the call through `client`, and handle the `say` action of office.yaml. */
export function registerCallHandlers(client) {
  // A call is sent on the next heartbeat. An unresponsive hub would buffer it, and emit it late on recovery.
  client.onMessage("tick", () => {
    if (!call || call.isSent) return;
    call.isSent = true;
    client.signal("call_staff");
  });
  client.onMessage("hello", () => {
    if (!call?.isSent) call = null;
  });
  client.on("say", ({ data }) => {
    if (call?.isSent && getCallStatus()) Object.assign(call, { reply: data.text, expiresAt: now() + CALL_LIFETIME_S });
  });
}
