import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.errors import InputError
from recognizer.sources import open_source, public_name


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("rtsp://admin:secret@camera.test:554/live", "rtsp://camera.test:554/live"),
        ("RTSP://admin:se@cr/et@camera.test/live", "RTSP://camera.test/live"),
        ("rtsp://admin:se?cr#et@camera.test/live", "rtsp://camera.test/live"),
        ("http://camera.test/video?user=admin&pwd=secret", "http://camera.test/video"),
        ("http://camera.test/video?pwd=se@cret", "http://…"),
        ("rtsp://camera.test/user=admin_password=secret_channel=1.sdp", "rtsp://camera.test/"),
        ("http://[::1]:8080/video", "http://[::1]:8080/video"),
        ("holiday/me@2x.png", "holiday/me@2x.png"),
        (r"C:\holiday\me@2x.png", r"C:\holiday\me@2x.png"),
    ],
)
def test_public_name_keeps_address_and_removes_credentials(spec, name):
    assert public_name(spec) == name


@settings(derandomize=True)
@given(
    password=st.text("@:/?#&=;_%XYZ", min_size=1),
    form=st.sampled_from(["rtsp://me:{0}@camera.test/a", "http://camera.test/a?p={0}", "rtsp://me:{0}@h/pass={0}"]),
)
def test_public_name_never_contains_password(password, form):
    assert not set(public_name(form.format(password))) & set("XYZ")


@pytest.mark.parametrize("spec", ["rtsp:/me:secret@camera.test/a", "me:secret@camera.test", "rstp://me:secret@h.test"])
def test_error_for_mistyped_url_omits_password(spec):
    with pytest.raises(InputError) as caught:
        open_source(spec)
    assert ".test" in str(caught.value)
    assert "secret" not in str(caught.value)
