import { useState } from "react";
import type { ConnectOptions } from "seen-hci";
import { useHub } from "./useHub.ts";

const OPTIONS: ConnectOptions = {
  url: "/hci/ws", // the hub that examples/fastapi mounts; the site's cookie authenticates
  behavior: {
    name: "helper",
    states: ["watching", "helping"],
    transitions: [
      { from: "watching", to: "helping", when: { cue: "upset", for: 2 }, cooldown: 30, do: "offer_help" },
      { from: "helping", to: "watching", when: { signal: "declined" }, do: "step_back" },
    ],
  },
};

export default function App() {
  const [isSignedIn, setIsSignedIn] = useState(false);
  const signIn = async () => setIsSignedIn((await fetch("/login", { method: "POST" })).ok);
  return isSignedIn ? <Helper /> : <button onClick={signIn}>Sign in and start the camera</button>;
}

function Helper() {
  const { video, camera, reading, action, errorMessage, signal } = useHub(OPTIONS);
  return (
    <main>
      <video ref={video} width={320} />
      <h1>{reading ? (reading.emotion ?? "unsure") : "Nobody in view"}</h1>
      <p role="status">{errorMessage ?? camera?.reason}</p>
      {action?.name === "offer_help" && (
        <p>
          Need a hand? <button onClick={() => signal("declined")}>No, thanks</button>
        </p>
      )}
    </main>
  );
}
