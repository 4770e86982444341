import { useEffect, useRef, useState } from "react";
import { connect, type Action, type CameraChanged, type Client, type ConnectOptions, type Reading } from "seen-hci";

/** Send the camera to a hub for as long as the component is mounted. Keep `options` the same between renders. */
export function useHub(options: ConnectOptions) {
  const video = useRef<HTMLVideoElement>(null);
  const client = useRef<Client>(null);
  const [camera, setCamera] = useState<CameraChanged>();
  const [reading, setReading] = useState<Reading>();
  const [action, setAction] = useState<Action>();
  const [errorMessage, setErrorMessage] = useState<string>();

  useEffect(() => {
    const hub = (client.current = connect({ wait: true, ...options }));
    hub.onMessage("*", (message) => {
      if (message.type === "camera") setCamera(message);
      if (message.type === "reading" && message.primary) setReading(message);
      if (message.type === "person.left") setReading((last) => (last?.person === message.person ? undefined : last));
      if (message.type === "action") setAction(message);
      if (message.type === "consent.withdrawn" || message.type === "forget") setAction(undefined);
      if (message.type === "hello") setErrorMessage(undefined);
      if (message.type === "disconnected") {
        setErrorMessage(message.reason);
        setReading(undefined);
      }
    });
    hub.closed.catch((error: Error) => setErrorMessage(error.message)).finally(() => setReading(undefined));
    hub.useCamera({ video: video.current });
    return () => hub.close();
  }, [options]);

  return { video, camera, reading, action, errorMessage, signal: (name: string) => client.current?.signal(name) };
}
