// Diagnoses a failed connection. A browser reports a request that it blocked exactly like a hub that is down.

const LOOPBACK = /^(localhost|.*\.localhost|127\.[\d.]+|\[::1\])$/;
const LOCAL = /^((10|192\.168|169\.254|172\.(1[6-9]|2\d|3[01]))\.[\d.]+|.*\.local|\[f[cde].*\])$/;
const PERMISSION_HINT = "allow local network access in the browser's settings for this site";

/** Returns the `code` and the `message` of a HubError. `timedOut` is whether the request timed out. */
export async function diagnoseConnectionFailure(url, timedOut) {
  const blocked = (cause) => ({ code: "blocked", message: `the browser blocks this page from ${url}: ${cause}` });
  const page = globalThis.location ?? { hostname: "localhost" };
  const loopback = LOOPBACK.test(url.hostname);
  const state = loopback || LOCAL.test(url.hostname) ? await queryNetworkPermission(loopback) : undefined;
  const mixed = page.protocol === "https:" && url.protocol === "ws:";
  if (mixed && !state && (!loopback || navigator.vendor?.startsWith("Apple"))) {
    return blocked("a page on https needs a hub on wss://");
  }
  const exempt = LOOPBACK.test(page.hostname) || (!loopback && LOCAL.test(page.hostname));
  if (state === "denied" && !exempt) {
    return blocked(
      globalThis.isSecureContext ? `its permission is refused: ${PERMISSION_HINT}` : "serve the page on https",
    );
  }
  if (state === "prompt" && !exempt && timedOut) return blocked(`it is waiting for permission: ${PERMISSION_HINT}`);
  if (state === "denied" || (state === "prompt" && !exempt)) {
    const message = `nothing answered at ${url}: start a hub, or give this page the browser's permission: ${PERMISSION_HINT}`;
    return { code: "no-hub", message };
  }
  return { code: "no-hub", message: `no hub at ${url}` };
}

async function queryNetworkPermission(loopback) {
  for (const name of [loopback ? "loopback-network" : "local-network", "local-network-access"]) {
    const status = await globalThis.navigator?.permissions?.query({ name }).catch(() => null);
    if (status) return status.state;
  }
}
