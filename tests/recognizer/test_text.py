import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.errors import InputError
from recognizer.text import decode_text, read_text

TEMPLATES = [
    "file,label\n{}.jpg,happy\n",
    "name: a\nstates: [a, b]\ndo:\n  - say: {}\n",
    "a.jpg,sad\n" * 30_000 + "{}\n",
]
LATIN_WORDS = [
    "café",
    "José",
    "Müller",
    "naïve",
    "Zoë’s",
    "£5",
    "5 €",
    "Straße",
    "año",
    "“hi”",
    "Émile",
    "Søren",
    "½ °C",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_western_text_decodes_identically_in_each_encoding(encoding):
    for text in [template.format(word) for template in TEMPLATES for word in LATIN_WORDS]:
        assert decode_text(text.replace("\n", "\r\n").encode(encoding))[-80:] == text[-80:]


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("cp1251", "Привет, как дела"), ("cp932", "こんにちは、元気ですか"), ("gbk", "你好，需要帮助吗")],  # noqa: RUF001
)
def test_code_page_of_another_script_is_detected(encoding, word):
    text = TEMPLATES[1].format(word)
    assert decode_text(text.encode(encoding)) == text


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_utf_8_round_trips(word):
    text = TEMPLATES[1].format(word)
    assert decode_text(text.encode()) == text


def test_binary_file_raises_error_with_its_path(tmp_path):
    (path := tmp_path / "a.yaml").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    with pytest.raises(InputError, match=r"a\.yaml: not text.*save it as UTF-8"):
        read_text(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_limit_counts_characters(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_text("café au lait", encoding)
    assert read_text(path, 12) == "café au lait"
    for limit in (1, 11):
        with pytest.raises(InputError, match=f"limit of {limit} characters"):
            read_text(path, limit)
