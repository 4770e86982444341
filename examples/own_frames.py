"""Read frames that your own loop already has, with no hub. Give a webcam's number, or it reads the bundled clip."""

import sys
import time

import cv2

from hci.demo import CLIP
from recognizer import Recognizer

is_live = len(sys.argv) > 1
capture = cv2.VideoCapture(int(sys.argv[1]) if is_live else str(CLIP))
if not capture.isOpened():
    sys.exit("That camera did not open. `hci doctor` lists those that work.")

recognizer, was_upset = Recognizer(), False
while True:
    has_frame, image = capture.read()  # any uint8 image, BGR or grayscale
    if not has_frame:
        break
    seconds = time.monotonic() if is_live else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
    for message in recognizer.process(image, seconds):
        if message.type == "gesture":
            print(f"{message.t:.1f} s: {message.name}")
        elif message.type == "reading" and message.primary and "upset" in message.cues:
            upset = message.cues["upset"] >= (0.4 if was_upset else 0.5)  # hysteresis, so it does not flicker
            if upset != was_upset:
                print(f"{message.t:.1f} s: {'upset' if upset else 'no longer upset'}")
            was_upset = upset
capture.release()
