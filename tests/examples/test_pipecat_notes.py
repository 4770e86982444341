"""The Pipecat example in a real pipeline: SmallWebRTC on loopback, Pipecat's aggregators and its OpenAI service."""

# ruff: noqa: E402
import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

import av
import pytest

from tests.faces import get_clip_frame
from tests.hci.chat.servers import MockModelServer, make_turns
from tests.hubs import TIMEOUT_S

pytest.importorskip("pipecat")
aiortc = pytest.importorskip("aiortc")

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.frames.frames import LLMMessagesAppendFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext, LLMSpecificMessage
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.transports import base_transport
from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport
from pipecat.workers.runner import WorkerRunner

from examples import pipecat_notes
from hci.chat import ChatNotes, Context


class CameraTrack(aiortc.VideoStreamTrack):
    image = None

    async def recv(self):
        frame = av.VideoFrame.from_ndarray(self.image, format="bgr24")
        frame.pts, frame.time_base = await self.next_timestamp()
        return frame


@asynccontextmanager
async def open_call(camera):
    """Yield the bot's side of a call in which the caller sends `camera`."""
    caller, connection = aiortc.RTCPeerConnection(aiortc.RTCConfiguration(iceServers=[])), SmallWebRTCConnection()
    caller.addTransceiver("audio", "recvonly")
    caller.addTrack(camera)
    await caller.setLocalDescription(await caller.createOffer())
    await connection.initialize(caller.localDescription.sdp, "offer")
    await caller.setRemoteDescription(aiortc.RTCSessionDescription(connection.get_answer()["sdp"], "answer"))
    try:
        yield connection
    finally:
        await caller.close()


async def wait_until(condition):
    async with asyncio.timeout(TIMEOUT_S):
        while not condition():
            await asyncio.sleep(0.05)


async def test_documented_transport_delivers_video_and_note_survives_tool_call(monkeypatch):
    monkeypatch.setattr("aioice.ice.get_host_addresses", lambda **_: ["127.0.0.1"])
    manual = (Path(__file__).parents[2] / "docs/chatbots.md").read_text(encoding="utf-8")
    params = eval(re.search(r"TransportParams\(video.*", manual)[0], vars(base_transport))
    camera, face_notes = CameraTrack(), pipecat_notes.FaceNotes()
    camera.image = get_clip_frame("neutral")

    async def get_weather(call):
        await call.result_callback("rain")

    chat = LLMContext(tools=[FunctionSchema("weather", "", {}, [], handler=get_weather)])
    aggregators = LLMContextAggregatorPair(chat)
    with MockModelServer() as model:
        async with open_call(camera) as connection:
            transport = SmallWebRTCTransport(connection, params)
            llm = OpenAILLMService(base_url=model.url, api_key="none")
            processors = [aggregators.user(), face_notes, llm, transport.output(), aggregators.assistant()]
            worker, runner = (
                PipelineWorker(Pipeline([transport.input(), *processors])),
                WorkerRunner(handle_sigint=False),
            )
            await runner.add_workers(worker)
            running = asyncio.create_task(runner.run())
            try:
                await wait_until(lambda: face_notes.history.context().emotion == "neutral")
                camera.image = get_clip_frame("happy")
                await wait_until(lambda: face_notes.history.context().emotion == "happy")
                for count, question in enumerate(["Rain?", "Tomorrow?"], 1):
                    await worker.queue_frame(LLMMessagesAppendFrame(make_turns(question), run_llm=True))
                    await wait_until(lambda count=count: str(chat.messages).count("Try this.") == count)
            finally:
                await runner.cancel()
                await running
    requests = [request.json["messages"] for request in model.requests if request.json]
    assert [messages[-1]["role"] for messages in requests] == ["user", "tool", "user", "tool"]
    assert requests[0][-1]["content"].startswith("Rain?\n\n[The user appears pleased")
    assert all(requests[-1][: len(messages)] == messages for messages in requests)
    assert [turn["content"] for turn in chat.messages if turn["role"] == "user"] == ["Rain?", "Tomorrow?"]


def test_thought_message_is_removed_only_after_erasure():
    notes, context = ChatNotes(), Context(status="ok", t=0, note="Note.")
    question, answer, follow_up = make_turns("Hi", "Hello", "So?")
    thought = LLMSpecificMessage("anthropic", {"type": "thought", "text": "Hmm", "signature": "abc"})
    notes.add_to([question], context)
    assert thought in notes.add_to([question, thought, answer, follow_up], context)
    erased = Context(status="not_read", t=0, erasures=1)
    assert notes.add_to([question, thought, answer, follow_up], erased) == [question, answer, follow_up]
