"""The hub's messages when the face in view cannot be verified as the same person."""

import cv2

from recognizer import Settings
from tests.faces import get_clip_frame
from tests.hubs import collect_messages, connect_to_hub, create_local_hub, stream_image, wait_for_message
from tests.media import serve_network_camera
from tests.poses import enroll_profile


def test_failed_verification_withdraws_consent():
    shown = [get_clip_frame("happy")]
    with (
        serve_network_camera(lambda _: shown[-1], fps=10) as camera,
        create_local_hub(camera.url, settings=Settings(mode="by-consent")) as hub,
        connect_to_hub(hub) as client,
    ):
        wait_for_message(client, "reading")
        client.consent(True)
        wait_for_message(client, "emotion.changed", emotion="happy")
        shown.append(cv2.rectangle(get_clip_frame("happy"), (312, 60), (472, 380), (70, 90, 60), -1))
        assert wait_for_message(client, "consent.withdrawn").person == 1
        assert wait_for_message(client, "status").consent is None
        shown.append(get_clip_frame("happy"))
        later = [
            item
            for item in collect_messages(client, "status") + collect_messages(client, "status")
            if item.type == "reading"
        ]
        assert {(item.scores, item.unsure) for item in later} == {(None, "not_read")}
        client.consent(True)
        wait_for_message(client, "emotion.changed", emotion="happy")


def test_consent_with_two_equal_faces_is_unavailable_with_the_reason():
    face = get_clip_frame("happy")[:, 160:480]
    with (
        create_local_hub("push", settings=Settings(mode="by-consent")) as hub,
        stream_image(connect_to_hub(hub), cv2.hconcat([face, face])) as client,
    ):
        wait_for_message(client, "reading", person=2)
        client.consent(True)
        assert "another face" in wait_for_message(client, "error", code="unavailable").message
        assert wait_for_message(client, "status").consent is None
        assert wait_for_message(client, "reading", primary=True).unsure == "not_read"


def test_profile_mismatch_is_reported_in_status(shared, tmp_path):
    other_client, profile = (
        cv2.imread(str(shared / "data/london/030_neutral.jpg")),
        enroll_profile(tmp_path / "me.json"),
    )
    with (
        serve_network_camera(lambda _: other_client, fps=10) as camera,
        create_local_hub(camera.url, settings=Settings(profile=profile)) as hub,
        connect_to_hub(hub) as client,
    ):
        assert wait_for_message(client, "reading").emotion == "neutral"
        assert "profile does not fit" in wait_for_message(client, "status").warnings[0]
