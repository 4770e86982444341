"""Run a program in a real terminal and capture its screen. Requires tmux (not on Windows) and the DejaVu fonts."""

import os
import shlex
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping
from typing import Self

from PIL import Image, ImageDraw, ImageFont
from rich.console import Console
from rich.text import Text

CELL_WIDTH, CELL_HEIGHT = 9, 18
TIMEOUT_S = 60
BLOCK_GLYPHS = {"▀": (0, 4, 8), "▔": (0, 1, 8), "▊": (0, 8, 6), "▎": (0, 8, 2)}
BLOCK_GLYPHS |= {block: (7 - index, 8, 8) for index, block in enumerate("▁▂▃▄▅▆▇█")}
"""(top, bottom, width) of each block glyph, in eighths of a cell. As in terminals, they are drawn as rectangles."""


class TmuxTerminal:
    """Runs `python ARGUMENTS` in a dedicated tmux server."""

    def __init__(self, *arguments: str, size: tuple[int, int] = (80, 24), env: Mapping[str, str] = os.environ) -> None:
        self._tmux_command = ["tmux", "-u", "-f", os.devnull, "-L", f"hci-{uuid.uuid4().hex}"]
        self._size, self._env = size, env
        program = shlex.join([sys.executable, *arguments])
        self._command = f"COLORTERM=truecolor {program}; echo exit status $?; sleep 600"

    def __enter__(self) -> Self:
        self._run_tmux(
            "new-session", "-d", "-x", str(self._size[0]), "-y", str(self._size[1]), "sh", "-c", self._command
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._run_tmux("kill-server")

    @property
    def pid(self) -> int:
        """The process ID of the program's parent shell."""
        return int(self._run_tmux("display-message", "-p", "#{pane_pid}"))

    @property
    def text(self) -> str:
        return self._run_tmux("capture-pane", "-p")

    def send_keys(self, *keys: str) -> None:
        """Send keys by their tmux names. Any other string is typed literally."""
        self._run_tmux("send-keys", *keys)

    def wait_for_text(self, *texts: str) -> None:
        """Block until all of `texts` are on the screen at once. Raise `TimeoutError` after `TIMEOUT_S`."""
        deadline = time.monotonic() + TIMEOUT_S
        while not all(map((screen := self.text).__contains__, texts)):
            if time.monotonic() > deadline:
                raise TimeoutError(f"expected {texts} within {TIMEOUT_S} s, but the screen shows:\n{screen}")
            time.sleep(0.1)

    def take_screenshot(self) -> Image.Image:
        """Render the screen's characters and colors to an image."""
        console, screen = Console(), Text.from_ansi(self._run_tmux("capture-pane", "-p", "-e", "-N"))
        fonts = [ImageFont.truetype(f"DejaVuSansMono{weight}.ttf", 15) for weight in ("", "-Bold")]
        image = Image.new("RGB", (self._size[0] * CELL_WIDTH, self._size[1] * CELL_HEIGHT))
        draw, glyphs = ImageDraw.Draw(image), []
        for row, line in enumerate(screen.split()):
            cells = [(glyph, style) for text, style, _ in line.render(console) for glyph in text]
            for column, (glyph, style) in enumerate(cells):
                x, y = column * CELL_WIDTH, row * CELL_HEIGHT
                foreground = style.color.get_truecolor().hex if style and style.color else "#ddd"
                background = style.bgcolor.get_truecolor().hex if style and style.bgcolor else "#000"
                if style and style.reverse:
                    foreground, background = background, foreground
                image.paste(background, (x, y, x + CELL_WIDTH, y + CELL_HEIGHT))
                if glyph in BLOCK_GLYPHS:
                    top, bottom = (y + eighths * CELL_HEIGHT // 8 for eighths in BLOCK_GLYPHS[glyph][:2])
                    image.paste(foreground, (x, top, x + BLOCK_GLYPHS[glyph][2] * CELL_WIDTH // 8, bottom))
                elif glyph != " ":
                    glyphs.append(((x, y), glyph, foreground, fonts[bool(style and style.bold and glyph < "─")]))
        for text_arguments in glyphs:
            draw.text(*text_arguments)
        return image

    def _run_tmux(self, *arguments: str) -> str:
        return subprocess.check_output([*self._tmux_command, *arguments], env=self._env, encoding="utf-8")
