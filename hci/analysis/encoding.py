"""Write a video that browsers play."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import IO, NamedTuple

import av
from av.video.reformatter import VideoReformatter

from hci.analysis.audio import AudioTranscoder, open_audio
from recognizer.arrays import Image


class VideoEncoding(NamedTuple):
    """FFmpeg's container, codecs and options for one file suffix."""

    container: str
    audio_codec: str
    video_codec: str
    options: dict[str, str]
    pixel_format: str = "yuv420p"


_H264 = {"preset": "superfast", "crf": "22", "color_range": "tv"}
_VP8 = {"deadline": "realtime", "cpu-used": "6", "crf": "10", "b": "8M", "color_range": "tv"}
ENCODINGS = {
    ".mp4": VideoEncoding("mp4", "aac", "libx264", _H264),
    ".mov": VideoEncoding("mov", "aac", "libx264", _H264),
    ".avi": VideoEncoding("avi", "pcm_s16le", "mjpeg", {"qmin": "4", "qmax": "4"}, "yuvj420p"),
    ".webm": VideoEncoding("webm", "libopus", "libvpx", _VP8),
}
_COLOR_OPTIONS = {"colorspace": "smpte170m", "color_primaries": "bt709", "color_trc": "iec61966-2-1"}
"""The color space of the conversion from BGR. Unless all three are set, browsers assume BT.709."""


class _DeferredErrorWriter:
    """A file wrapper that stores the first `OSError` in `error`, and discards all later writes.

    FFmpeg keeps writing after a failure, and PyAV prints each further exception of a callback to stderr.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        self._call_unless_failed(self._file.write, data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._call_unless_failed(self._file.seek, offset, whence)

    def tell(self) -> int:
        return self._call_unless_failed(self._file.tell)

    def _call_unless_failed[*Args](self, method: Callable[[*Args], int], *arguments: *Args) -> int:
        if self.error is None:
            try:
                return method(*arguments)
            except OSError as error:
                self.error = error
        return 0


class VideoEncoder:
    """Encodes images at a constant frame rate into `file`, with the audio of `audio_path` if that has any.

    Images are scaled to `size`. A failure, such as a full disk, raises `OSError`.
    """

    def __init__(
        self, file: IO[bytes], suffix: str, size: tuple[int, int], fps: float, audio_path: Path | None
    ) -> None:
        encoding = ENCODINGS[suffix]
        self.frame_count = 0
        self._rate = Fraction(fps).limit_denominator(1001)
        self._reformatter = VideoReformatter()
        self._exit_stack = ExitStack()
        self._writer = _DeferredErrorWriter(file)
        with _translate_encoder_errors(self._writer):
            self._container = av.open(self._writer, "w", encoding.container)
            stream = self._container.add_stream(encoding.video_codec, self._rate, encoding.options | _COLOR_OPTIONS)
            assert isinstance(stream, av.VideoStream)
            codec = stream.codec_context
            codec.width, codec.height = (max(2, side // 2 * 2) for side in size)  # 4:2:0 needs even sides
            codec.pix_fmt = encoding.pixel_format
            self._stream, self._audio = stream, None
            if audio_path and (source := open_audio(audio_path)):
                self._audio = AudioTranscoder(
                    self._exit_stack.enter_context(source), self._container, encoding.audio_codec
                )

    def write(self, image: Image) -> None:
        """Encode one BGR image."""
        stream, codec = self._stream, self._stream.codec_context
        with _translate_encoder_errors(self._writer):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame = self._reformatter.reformat(frame, codec.width, codec.height, codec.pix_fmt)
            frame.pts, frame.time_base = self.frame_count, 1 / self._rate
            self._container.mux(stream.encode(frame))
            self.frame_count += 1
            if self._audio:
                self._audio.write_until(float(self.frame_count / self._rate))

    def finalize(self) -> None:
        """Flush the encoders and write the trailer."""
        with _translate_encoder_errors(self._writer):
            self._container.mux(self._stream.encode(None))
            if self._audio:
                self._audio.flush()
            self._container.close()

    def close(self) -> None:
        """Close both containers, finalized or not."""
        with self._exit_stack, suppress(OSError, av.FFmpegError):
            self._container.close()


@contextmanager
def _translate_encoder_errors(writer: _DeferredErrorWriter) -> Iterator[None]:
    """Raise `writer.error` if a write failed in the block, or else convert an `FFmpegError` to an `OSError`."""
    try:
        yield
    except av.FFmpegError as error:
        raise writer.error or OSError(errno.EIO, f"the video could not be encoded ({error.strerror})") from None
    if writer.error:
        raise writer.error
