// The hub connection, with reconnection, and the camera state that the hub reports. Independent of the visit.

const RETRY_DELAY_MS = 2000;
const MESSAGE_TYPES = ["reading", "person.left", "action", "status", "tick", "forget"];
const OUTAGE_BY_HEALTH = { waiting: "offline", paused: "paused" };
const TOKEN_HINT = "Open it with #token= and what “hci token” prints.";
const waitBeforeRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
/** Return monotonic time in seconds. */
export const now = () => performance.now() / 1000;

/** The connected client, or null. */
export let hub = null;
/**
 * The state reported by the hub, which can differ from what the visitor requested. `outage` is why there are no frames
 * ("offline", "paused" or "lost") or null, and `face` is the primary person.
 */
export const camera = { outage: "offline", hasConsent: false, face: null };

function trackCameraState(client) {
  client.onMessage("reading", ({ person, primary }) => {
    // Person ids restart with the hub, so the id includes the hub's run.
    if (primary && camera.face?.person !== person) camera.face = { id: `${client.hello.run} ${person}`, person };
    camera.outage = null;
  });
  client.onMessage("person.left", ({ person }) => {
    if (camera.face?.person === person) camera.face = null;
  });
  client.onMessage("status", ({ health, consent }) => {
    camera.outage = health === "ok" ? null : (OUTAGE_BY_HEALTH[health] ?? "lost");
    camera.hasConsent = consent !== null;
  });
}

/** Return the token, after moving it from the URL to sessionStorage, where it is hidden and persists across reloads. */
function loadToken() {
  const urlToken = new URLSearchParams(location.hash.slice(1)).get("token");
  history.replaceState(null, "", location.pathname);
  if (urlToken) sessionStorage.setItem("token", urlToken);
  return sessionStorage.getItem("token");
}

/** Connect and reconnect forever. `onClient` gets each new client; `setError` gets an operator error, or "" to clear it. */
export async function maintainConnection(onClient, setError) {
  const token = loadToken();
  addEventListener("hashchange", () => location.reload());
  if (!token) return setError(`This page needs a token. ${TOKEN_HINT}`);
  const { url, clientUrl, behavior } = await (await fetch("config.json")).json();
  while (!(await fetch(clientUrl).catch(() => null))?.ok) await waitBeforeRetry(); // browsers cache a failed import
  const { connect } = await import(clientUrl);

  for (;;) {
    const client = connect({ url, token, behavior, types: MESSAGE_TYPES, wait: true });
    client.onMessage("hello", ({ mode }) => {
      if (mode !== "by-consent" && mode !== "presence-only") {
        client.close();
        return setError("The hub reads everyone’s emotion without asking. Start it with --by-consent or --presence-only.");
      }
      hub = client;
      setError("");
    });
    // Automatic reconnection would restore the behavior's state and send queued signals, possibly in another visit.
    client.onMessage("disconnected", () => (client.hello ? client.close() : setError("")));
    trackCameraState(client);
    onClient(client);
    await client.closed.catch(({ code, message }) =>
      setError(code === "wrong-token" ? `This page has a wrong or missing token. ${TOKEN_HINT}` : message),
    );
    hub = null;
    Object.assign(camera, { outage: "offline", hasConsent: false, face: null });
    await waitBeforeRetry();
  }
}
