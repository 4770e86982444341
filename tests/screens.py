"""Drive a Textual app through its pilot: read the screen and send input."""

import asyncio
import time
from contextlib import asynccontextmanager

from tests.hubs import TIMEOUT_S


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def screen(self):
        """The characters on the screen, without styles."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def wait_for_text(self, *texts, without=()):
        """Return the screen, once it shows all of `texts` and none of `without`."""
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            screen = self.screen
            if all(text in screen for text in texts) and not any(text in screen for text in without):
                return screen
            assert time.monotonic() < deadline, f"expected {texts} without {without}, but the screen shows:\n{screen}"
            await asyncio.sleep(0.05)

    async def submit_text(self, text):
        self.app.query_one("Input").value = text
        await self.press("enter")


@asynccontextmanager
async def run_app(app, size=(80, 24)):
    async with app.run_test(size=size, notifications=True) as pilot:
        yield AppDriver(pilot)
