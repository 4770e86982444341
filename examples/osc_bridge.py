"""Send the primary person's face as OSC, for Unity, Godot or TouchDesigner: python osc_bridge.py [PORT]

Run `pip install python-osc`, and start `hci serve --blendshapes` first. Each frame is one bundle, with /face/yaw,
/face/pitch and /face/roll in degrees, and /face/jawOpen and the other blendshapes from 0 to 1.
"""

import sys
from contextlib import suppress

from pythonosc.osc_bundle_builder import IMMEDIATELY, OscBundleBuilder
from pythonosc.osc_message_builder import build_msg
from pythonosc.udp_client import UDPClient

import hci

receiver = UDPClient("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 9000)

with hci.connect(types=["reading"]) as client, suppress(KeyboardInterrupt):
    for message in client:
        if message.type != "reading" or not message.primary:
            continue
        if message.blendshapes is None:
            sys.exit("This hub sends no blendshapes: start it with --blendshapes.")
        values = dict(message.blendshapes)  # one that is not visible is omitted, so the receiver keeps its last value
        if head := message.head:
            values |= {"yaw": head.yaw, "pitch": head.pitch, "roll": head.roll}
        bundle = OscBundleBuilder(IMMEDIATELY)
        for name, value in values.items():
            bundle.add_content(build_msg(f"/face/{name}", value))
        receiver.send(bundle.build())
