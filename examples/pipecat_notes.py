"""A Pipecat processor that tells the model how its last answer landed. docs/chatbots.md shows the pipeline."""

import time

import numpy as np
from PIL import Image
from pipecat.frames.frames import Frame, InputImageRawFrame, LLMContextFrame, StartFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from hci.chat import ChatNotes, History
from recognizer import Recognizer


class FaceNotes(FrameProcessor):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.recognizer, self.history, self.notes = Recognizer(), History(), ChatNotes()
        self.answered_at: float | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, StartFrame):
            # After a tool call, the context reaches the model from downstream and never passes this processor.
            self.next.add_event_handler("on_before_process_frame", self.add_notes)
        elif isinstance(frame, InputImageRawFrame) and frame.transport_source != "screenVideo":
            image = Image.frombytes(frame.format or "RGB", frame.size, frame.image)
            for message in self.recognizer.process(np.asarray(image)[..., 2::-1], time.monotonic()):  # as BGR
                self.history.add(message)
        await self.push_frame(frame, direction)

    def add_notes(self, _llm: FrameProcessor, frame: Frame) -> None:
        if isinstance(frame, LLMContextFrame):
            chat = frame.context
            messages = self.notes.add_to(chat.messages, self.history.context(self.answered_at))
            if messages != chat.messages:  # the model gets a copy, so that notes stay out of your own context
                frame.context = LLMContext(messages, chat.tools, chat.tool_choice)
            if not frame.speculation:
                self.answered_at = time.time()  # people react while the answer is being spoken
