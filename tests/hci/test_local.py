import threading

import pytest

from behaviors import Behavior
from hci.local import Local
from recognizer.errors import InputError
from recognizer.script import play_script
from recognizer.vocabulary import BUILT_IN
from tests.behaviors.samples import TUTOR, make_conditional_behavior, summarize_decisions


def test_raising_or_blocked_callback_does_not_affect_others(caplog):
    behavior, release, called, texts = Behavior.parse(TUTOR), threading.Event(), threading.Event(), []
    behavior.on("offer_hint")(lambda: 1 / 0)
    behavior.on("offer_hint")(lambda: release.wait(60))

    @behavior.on("offer_hint")
    async def show(action):
        texts.append(action.data["text"])
        called.set()

    with Local(behavior) as local:
        assert summarize_decisions(local.update(play_script("sad 4, absent 11"))) == [
            (3, "needs_help"),
            (3, "!offer_hint"),
            (14, "away"),
        ]
        assert called.wait(60)
        assert not local.wait(0)
        release.set()
    assert texts == ["Want a hint?"]
    assert "ZeroDivisionError" in caplog.text


def test_callback_can_send_signal():
    behavior = Behavior.parse(TUTOR)
    with Local(behavior) as local:
        behavior.on("offer_hint")(lambda: local.signal("answered"))
        assert local.update(play_script("sad 4"))[0].state == "needs_help"
    assert local.state == "working"


def test_forget_resets_behavior():
    local = Local(Behavior.parse(TUTOR))
    local.update(play_script("sad 4"))
    assert summarize_decisions(local.forget()) == [(4, "working")]


def test_unknown_cue_raises_when_vocabulary_is_given():
    with pytest.raises(InputError, match="did you mean 'frown'"):
        Local(make_conditional_behavior("{cue: frwn}"), vocabulary=BUILT_IN)


@pytest.mark.parametrize(
    ("when", "warned"),
    [
        ("{cue: sqint}", "'squint'?"),
        ("{gesture: nodd}", "'nod'?"),
        ("{blendshape: jawOpen, above: 0.5}", "Settings(blendshapes=True)"),
        ("{cue: squint}", None),
        ("{gesture: salute}", None),
    ],
)
def test_unobserved_name_is_logged_once_without_vocabulary(caplog, when, warned):
    Local(make_conditional_behavior(when)).update(play_script("neutral squint=0 20"))
    logged = [record.getMessage().split()[-1] for record in caplog.records if record.name == "hci"]
    assert logged == ([warned] if warned else [])
