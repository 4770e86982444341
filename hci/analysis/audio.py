"""Copy a video's audio into its annotated copy, synchronized with the frames."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

SAMPLE_RATE = 48_000
MAX_DRIFT_S = 0.03
"""Audio further than this from its timestamp is padded with silence or dropped."""


def open_audio(path: Path) -> InputContainer | None:
    """Open `path` if it has a video stream and a decodable audio stream; otherwise return None."""
    with suppress(av.FFmpegError):
        container = av.open(path, "r")
        if container.streams.video and any(stream.codec_context for stream in container.streams.audio):
            return container
        container.close()
    return None


class AudioTranscoder:
    """Re-encodes the first audio stream of `source` into `target`. Time zero is the first video frame's timestamp."""

    def __init__(self, source: InputContainer, target: OutputContainer, codec: str) -> None:
        audio_stream = next(stream for stream in source.streams.audio if stream.codec_context)
        self._layout = "mono" if audio_stream.codec_context.channels == 1 else "stereo"
        stream = target.add_stream(codec, SAMPLE_RATE, layout=self._layout)
        assert isinstance(stream, av.AudioStream)
        self._target, self._stream = target, stream
        self._sample_count = 0
        self._frames = self._synchronize_frames(source, audio_stream)

    def write_until(self, t: float) -> None:
        """Write the audio up to `t` seconds."""
        while self._sample_count < t * SAMPLE_RATE and (frame := next(self._frames, None)):
            frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), self._sample_count
            self._sample_count += frame.samples
            self._target.mux(self._stream.encode(frame))

    def flush(self) -> None:
        """Write the remaining audio, which may outlast the video."""
        self.write_until(float("inf"))
        self._target.mux(self._stream.encode(None))

    def _synchronize_frames(self, source: InputContainer, audio_stream: av.AudioStream) -> Iterator[av.AudioFrame]:
        video_stream = source.streams.video[0]
        origin = float((video_stream.start_time or 0) * (video_stream.time_base or 0))
        input_format, last_timestamp = None, -float("inf")
        for frame in _decode_audio(source, audio_stream):
            timestamp = origin + self._sample_count / SAMPLE_RATE if frame.time is None else frame.time
            if timestamp < last_timestamp - 1:  # timestamps restart in concatenated recordings
                origin = timestamp - self._sample_count / SAMPLE_RATE
            last_timestamp = timestamp
            if (drift := timestamp - origin - self._sample_count / SAMPLE_RATE) < -MAX_DRIFT_S:
                continue
            if drift > MAX_DRIFT_S:
                yield from self._generate_silence(round(drift * SAMPLE_RATE))
            if input_format != (input_format := (frame.format.name, frame.layout.name, frame.sample_rate)):
                resampler = av.AudioResampler("fltp", self._layout, SAMPLE_RATE)
            frame.pts = None
            yield from resampler.resample(frame)

    def _generate_silence(self, samples: int) -> Iterator[av.AudioFrame]:
        for offset in range(0, samples, SAMPLE_RATE):
            zeros = np.zeros((1 if self._layout == "mono" else 2, min(SAMPLE_RATE, samples - offset)), np.float32)
            yield av.AudioFrame.from_ndarray(zeros, "fltp", self._layout)


def _decode_audio(source: InputContainer, audio_stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Skip damaged packets: the video reader reports the damage."""
    with suppress(av.FFmpegError):
        for packet in source.demux(audio_stream):
            with suppress(av.FFmpegError):
                yield from audio_stream.decode(packet)
