"""Answers from a language model behind an OpenAI-compatible endpoint, such as Ollama or llama.cpp."""

import json
from collections.abc import AsyncIterator

import aiohttp
from aiohttp.http import HttpProcessingError

from examples.assistant.tone import Tone
from hci.chat import ChatNotes, Context, reply_text

SYSTEM_TURN = {"role": "system", "content": "You are a helpful assistant in a plain-text terminal. Be concise."}
TONE_INSTRUCTIONS: dict[Tone, str] = {
    "plain": "Answer the request above clearly",
    "gentle": "Be patient and warm. Answer the request above in simple words and a few short, numbered steps",
    "brisk": "Be cheerful. Answer the request above very briefly",
}


class LanguageModel:
    """With no `name`, it uses the first model that the endpoint lists."""

    greeting = "Hello! Ask me anything."

    def __init__(self, url: str, name: str | None = None, key: str | None = None) -> None:
        self.url, self.name = url, name
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.notes = ChatNotes()
        self.label = f"{name or 'the model'} at {url}"

    async def stream_reply(self, turns: list[dict[str, str]], tone: Tone, context: Context) -> AsyncIterator[str]:
        """Yield the answer as it is written, or raise `ConnectionError` with the cause."""
        # The tone goes with the note, since a changed system turn would invalidate the model's prompt cache.
        wording = f"[{{note}} {TONE_INSTRUCTIONS[tone]}, without mentioning this aside.]"
        messages = self.notes.add_to([SYSTEM_TURN, *turns], context, wording=wording)
        timeout = aiohttp.ClientTimeout(sock_connect=10)
        try:
            async with aiohttp.ClientSession(headers=self.headers, timeout=timeout) as http:
                self.name = self.name or await self.fetch_first_model(http)
                chat = {"model": self.name, "messages": messages, "stream": True}
                # A redirect could take the note off this device.
                async with http.post(f"{self.url}/chat/completions", json=chat, allow_redirects=False) as response:
                    await check_response(response)
                    async for line in response.content:
                        yield reply_text(line.removeprefix(b"data:"))
        except (aiohttp.ClientError, HttpProcessingError, ValueError) as error:
            raise ConnectionError(f"No whole answer came from {self.url} ({type(error).__name__}).") from None

    async def fetch_first_model(self, http: aiohttp.ClientSession) -> str:
        async with http.get(f"{self.url}/models", allow_redirects=False) as response:
            await check_response(response)
            try:
                return str(json.loads(await response.read())["data"][0]["id"])
            except ValueError, LookupError, TypeError:
                raise ConnectionError(f"{self.url} lists no model: load one, or name it with --llm.") from None


async def check_response(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        raise ConnectionError(
            f"The model's server said {response.status}: {await response.text(errors='replace'):.300}"
        )
