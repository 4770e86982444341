// The package's entry. A bundled client was not served by a hub, so it looks for one at the usual address.

import { connect as connectTo } from "./client.js";

export { HubError } from "./client.js";

export function connect(options = {}) {
  return connectTo({ ...options, url: options.url ?? "ws://127.0.0.1:8765/ws" });
}
