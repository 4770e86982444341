import json
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import jsonschema
import pytest
from websockets.sync.client import connect

from hci import protocol
from hci.schemas import TYPESCRIPT_PATH, build_schemas, generate_typescript
from tests.hubs import create_local_hub

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/protocol.md").read_text(encoding="utf-8")
FROM_HUB, TO_HUB = (re.findall(r"```json\n(.*?)```", half, re.S) for half in PAGE.split("## To the hub"))


def test_published_schemas_are_current():
    for name, schema in build_schemas().items():
        published = json.loads((ROOT / "docs/schema" / name).read_text())
        assert published == schema, "run python -m hci.schemas docs/schema"
    assert TYPESCRIPT_PATH.read_text(encoding="utf-8") == generate_typescript()


@pytest.mark.parametrize(
    ("examples", "parser", "kinds", "schema"),
    [
        (FROM_HUB, protocol.get_message_parser, protocol.HubMessage, "protocol-hub.json"),
        (TO_HUB, protocol.get_request_parser, protocol.Request, "protocol-client.json"),
    ],
)
def test_manual_has_valid_example_of_every_message(examples, parser, kinds, schema):
    validator = jsonschema.Draft202012Validator(build_schemas()[schema])
    for example in examples:
        validator.validate(json.loads(example))
    assert not validator.is_valid({"t": 0})
    assert {type(parser().validate_json(example)) for example in examples} == set(get_args(kinds))


def test_manual_lists_every_close_code():
    assert [code for code in protocol.Close if f"| {code} |" not in PAGE] == []


def test_hub_accepts_documented_requests_and_its_messages_match_schema():
    from recognizer import Settings

    with (
        create_local_hub(settings=Settings(mode="by-consent")) as hub,
        connect(f"{hub.url}?token={hub.token}") as socket,
    ):
        received = []

        def receive_until(**fields):
            while not (received and fields.items() <= received[-1].items()):
                received.append(json.loads(socket.recv(30)))

        socket.send(TO_HUB[0])
        socket.send(json.dumps({"type": "subscribe", "types": protocol.TOPICS}))
        receive_until(type="reading")
        for example in TO_HUB[1:-1]:  # the last, session.end, needs a push hub
            socket.send(example)
        receive_until(type="status", paused=True)
    validator = jsonschema.Draft202012Validator(build_schemas()["protocol-hub.json"])
    for message in received:
        validator.validate(message)
    kinds = {message["type"] for message in received}
    assert "error" not in kinds
    assert {"hello", "snapshot", "signal", "checkpoint", "person.left"} <= kinds


def test_client_and_scripted_hub_import_no_vision_library():
    code = """
import sys, hci
assert not {"pydantic", "asyncio"} & set(sys.modules)
with hci.Hub("script:happy 0.1", port=0, token="t", wait=True) as hub:
    assert "reading" in [message.type for message in hci.connect(hub.url, "t")]
assert not {"cv2", "onnxruntime", "numpy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
