"""Feeds turn a source into messages, in a thread of their own and in real time."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hci.hub.feeds.base import ThreadedFeed
from recognizer.errors import InputError
from recognizer.script.parser import collect_names, parse_script
from recognizer.settings import Settings
from recognizer.vocabulary import BUILT_IN, Vocabulary, extend_vocabulary

if TYPE_CHECKING:
    from recognizer import Recognizer
    from recognizer.analyzers.base import AnalyzerFactory
    from recognizer.models.selection import ModelSpec
    from recognizer.sources import Source

    SourceSpec = str | Source | Callable[[], Source]


def get_source_vocabulary(
    spec: SourceSpec, analyzers: Sequence[AnalyzerFactory], custom_cues: Path | None
) -> Vocabulary:
    """Return the cues and gestures of a source, without opening it. A script adds the names that it uses."""
    if custom_cues:
        from recognizer.custom_cues.cue_file import load_custom_cues

        analyzers = [*analyzers, load_custom_cues(custom_cues)]
    vocabulary = BUILT_IN.with_analyzers(analyzers)
    if not (isinstance(spec, str) and spec.startswith("script:")):
        return vocabulary
    return extend_vocabulary(vocabulary, collect_names(parse_script(spec.removeprefix("script:"), vocabulary)))


def make_recognizer_factory(
    model: ModelSpec | Sequence[ModelSpec], settings: Settings, analyzers: Sequence[AnalyzerFactory]
) -> Callable[[str], Recognizer]:
    """Return a function from a source's name to a new recognizer. All of them share one copy of the models."""
    from recognizer import Recognizer
    from recognizer.models.selection import load_models

    ensemble = load_models(model)
    return lambda source: Recognizer(ensemble, settings=settings, source=source, analyzers=analyzers)


def open_feed(
    spec: SourceSpec,
    model: ModelSpec | Sequence[ModelSpec],
    settings: Settings,
    analyzers: Sequence[AnalyzerFactory],
    *,
    loop: bool,
) -> ThreadedFeed:
    """Open a source and load its recognizer, or raise `InputError`. A script imports no vision library."""
    if isinstance(spec, str) and spec.startswith("script:"):
        from hci.hub.feeds.script import ScriptFeed

        return ScriptFeed(spec, settings, get_source_vocabulary(spec, analyzers, settings.custom_cues), loop=loop)

    from hci.hub.feeds.video import FileFeed, LiveFeed
    from hci.sources import open_source
    from recognizer import Recognizer
    from recognizer.sources import LiveSource, Source

    opener = partial(open_source, spec) if isinstance(spec, str) else spec if callable(spec) else None
    source = opener() if opener else spec
    if not isinstance(source, Source):
        expected = "text as for `hci serve --source`, a recognizer.sources.Source, or a function that returns one"
        raise InputError(f"the source is {type(source).__name__}: give {expected}")
    if loop and not opener and not isinstance(source, LiveSource):
        raise InputError(f"{source.name} can be played only once: to loop it, give a function that makes it")
    try:
        recognizer = Recognizer(model, settings=settings, source=source.name, analyzers=analyzers)
    except BaseException:
        source.close()
        raise
    if isinstance(source, LiveSource):
        return LiveFeed(source, opener, recognizer)
    return FileFeed(source, opener if loop else None, recognizer)
