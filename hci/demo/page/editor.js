// The behavior editor and state display. Each edit opens a new connection, so an invalid edit leaves the last valid
// behavior running.

import { connect } from "/client.js";
import { $, createElement, setMessage } from "/elements.js";

const DEBOUNCE_MS = 500;
const MAX_VISIBLE_ACTIONS = 4;
const MESSAGE_TYPES = ["checkpoint", "status", "state.changed", "action"];
const STORAGE_KEY = "behavior";

export function initEditor(connectionOptions, defaultDefinition) {
  const editor = $("#editor");
  let activeClient;
  let pendingClient;
  let definitionError = "";
  let debounceTimer;

  function applyDefinition() {
    pendingClient?.close();
    const client = (pendingClient = connect({ ...connectionOptions, behavior: editor.value, types: MESSAGE_TYPES }));
    $("#restore").hidden = editor.value === defaultDefinition;
    client.onMessage("checkpoint", () => {
      if (client === pendingClient) {
        activeClient?.close();
        [activeClient, pendingClient, definitionError] = [client, null, ""];
        $("#actions").replaceChildren();
      }
      showEditorStatus();
    });
    client.onMessage("disconnected", showEditorStatus);
    client.onMessage("status", ({ behaviors: [behavior] }) => behavior && showBehavior(behavior));
    client.onMessage("state.changed", (change) => {
      $("#conditions").replaceChildren(); // until the next status
      showState(change);
    });
    client.onMessage("action", showAction);
    client.closed.catch((error) => {
      if (error.code === "refused") definitionError = error.message;
      showEditorStatus();
    });
  }

  function showEditorStatus() {
    const isRunning = Boolean(activeClient?.connected);
    const errorText = definitionError && `${definitionError}${isRunning ? " (The last good version runs on.)" : ""}`;
    setMessage($("#editor-status"), errorText || (isRunning ? "Running." : "Not running: the hub is not connected."));
    $("#editor-status").classList.toggle("error", !isRunning || Boolean(definitionError));
    editor.setAttribute("aria-invalid", Boolean(definitionError));
    if (!isRunning) showBehavior({ states: [], waiting_for: [], reason: "It is not running." });
    showLineNumbers();
  }

  function showLineNumbers() {
    const errorLine = Number(definitionError.match(/\bline (\d+)/)?.[1]);
    const createNumber = (_, index) => createElement("div", String(index + 1), { className: index + 1 === errorLine ? "error" : "" });
    $("#line-numbers").replaceChildren(...editor.value.split("\n").map(createNumber));
    $("#line-numbers").scrollTop = editor.scrollTop;
  }

  editor.onscroll = () => ($("#line-numbers").scrollTop = editor.scrollTop);
  editor.oninput = () => {
    showLineNumbers();
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(applyDefinition, DEBOUNCE_MS);
    sessionStorage.setItem(STORAGE_KEY, editor.value);
  };
  $("#restore").onclick = () => {
    editor.value = defaultDefinition;
    sessionStorage.removeItem(STORAGE_KEY);
    applyDefinition();
  };
  editor.value = sessionStorage.getItem(STORAGE_KEY) ?? defaultDefinition;
  showLineNumbers();
  applyDefinition();
}

function showBehavior(behavior) {
  $("#states").replaceChildren(...behavior.states.map((state) => createElement("li", state)));
  $("#conditions").replaceChildren(...behavior.waiting_for.map((condition) => createElement("li", condition)));
  showState(behavior);
}

function showState({ state, reason }) {
  for (const item of $("#states").children) item.ariaCurrent = item.textContent === state ? "step" : null;
  $("#reason").textContent = reason ?? "It has not moved yet.";
}

function showAction({ name, data, reason }) {
  const previousItems = [...$("#actions").children].slice(0, MAX_VISIBLE_ACTIONS - 1);
  const item = createElement("li", [createElement("b", name), createElement("span", reason)]);
  $("#actions").replaceChildren(item, ...previousItems);
  $("#action-toast").textContent = data.text ?? name;
  $("#action-toast").animate({ opacity: [0, 1, 1, 0], offset: [0, 0.05, 0.9, 1] }, 3500);
}
