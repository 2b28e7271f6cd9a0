import json
import random
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factkeep import InvalidInputError
from factkeep.interchange import files, import_from
from factkeep.interchange import files as streaming
from factkeep.interchange.contents import contents_of
from tests.interchange.damage import damaged
from tests.interchange.samples import chatgpt, claude, entity, exported, letta, row, said, saved, turn


def zipped(members, name="export.zip", compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(name, "w", compression) as archive:
        for member, data in members.items():
            archive.writestr(member, data if isinstance(data, str | bytes) else json.dumps(data))
    return Path(name)


def test_a_zip_and_its_folder_give_every_shard_and_nothing_else(memory):
    members = {
        "export/conversations-001.json": [chatgpt("b", "Second.")],
        "export/conversations-000.json": [chatgpt("a", "First.")],
        "export/conversations-002.json": [],
        "export/shared_conversations.json": [chatgpt("s", "A stub.")],
        "export/memories.json": {"a shape": "from the future"},
        "export/uploads/conversations.json": [chatgpt("u", "Somebody else's.")],
        "export/upload.zip": b"PK",
        "export/user.json": {"email": "ana@example.org"},
        "__MACOSX/export/._conversations-000.json": b"\x00\x05",
    }
    report = import_from(memory, zipped(members), user_id="ana")
    assert report.skipped["files in an unknown format"].examples == ["export/memories.json"]
    zipfile.ZipFile("export.zip").extractall("unzipped")
    import_from(memory, "unzipped", user_id="ben")
    Path("downloads").mkdir()
    Path("export.zip").rename("downloads/part-1.zip")
    import_from(memory, "downloads", user_id="cy")
    assert said(memory) == said(memory, "ben") == said(memory, "cy") == [("user", "First."), ("user", "Second.")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_windows_saved_it(memory, encoding):
    text = json.dumps([chatgpt("a", "Tromsø 豆腐 🐕")], ensure_ascii=False, indent=2)
    Path("CONVERSATIONS.JSON").write_text(text, encoding=encoding, newline="\r\n")
    import_from(memory, ".", user_id="ana")
    assert said(memory) == [("user", "Tromsø 豆腐 🐕")]


def test_half_an_emoji_or_a_nul_costs_only_itself(memory):
    import_from(memory, saved([chatgpt("a", "a\ud83dé b\udc00c\x00d \\ud83d 🐕")]), user_id="ana")
    assert said(memory) == [("user", "a é b c d \\ud83d 🐕")]


def test_big_numbers_are_fine_and_so_is_any_run_of_digits_in_a_text(memory):
    text = 'Is "\\ or ' + "7" * 5000 + " prime?"
    import_from(memory, saved([chatgpt("a", text, wei=2**70)]), user_id="ana")
    assert said(memory) == [("user", text)]


_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('\\ud83🐕é"\n'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", min_size=1), inner, max_size=3),
)


@settings(max_examples=60)
@given(st.lists(_JSON, max_size=4), st.integers(1, 9))
def test_streaming_gives_what_json_does_wherever_the_chunks_end(values, chunk):
    with pytest.MonkeyPatch.context() as patch, contents_of(saved({"a": values, "b": {"c": 1}})) as contents:
        patch.setattr(streaming, "_CHUNK", chunk)
        assert list(files.members(*contents.files)) == [*(("a", value) for value in values), ("b", {"c": 1})]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: "missing.json", "No such file"),
        (lambda: saved(""), "nothing to import"),
        (lambda: saved("[]"), "nothing to import"),
        (lambda: saved("Dear diary"), "format of conversations.json is not known"),
        (lambda: saved({"colour": "red"}), "format of conversations.json is not known"),
        (lambda: saved(f"[{'7' * 5000}]"), "thousands of digits"),
        (lambda: saved("[" * 100_000), "nested more than 100 deep"),
        (
            lambda: saved(json.dumps([chatgpt("a", "Hi"), chatgpt("b", "Ho")])[:-40]),
            "not valid JSON at record 2.*cut short",
        ),
        (lambda: Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n\xff") and "a.png", "not Unicode text"),
        (lambda: zipped({"conversations.json": " " * 20_000_000}), "over 100 times its size"),
        (lambda: zipped({"conversations.json": "[]"}, compression=zipfile.ZIP_BZIP2), "unusual way"),
        (lambda: zipped({"inner.zip": b"PK"}), "holds other ZIP files"),
        (lambda: zipped({"photo.png": b""}), "nothing to import"),
        (lambda: Path("a.zip").write_bytes(zipped({"a.af": "{}"}).read_bytes()[:40]) and "a.zip", "damaged"),
        (lambda: 7, "not a int"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_the_cause(memory, make, complaint):
    with pytest.raises(InvalidInputError, match=complaint):
        import_from(memory, make(), user_id="ana")


def test_memory_does_not_grow_with_the_file(memory):
    padding = {"unread": "x" * 200_000}
    export = saved([chatgpt(f"c{i}", "Hello there.", **padding) for i in range(200)])
    tracemalloc.start()
    report = import_from(memory, export, user_id="ana", dry_run=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.messages == 200
    assert peak < export.stat().st_size / 3


def test_a_damaged_file_is_imported_or_refused_and_never_crashes(memory):
    samples = [
        json.dumps([chatgpt("a", "I row.", "Good."), chatgpt("b", "I ski.")]),
        json.dumps(
            [claude("c", turn("a", "human", "I knit."), turn("b", "assistant", "Fine.", parent_message_uuid="a"))]
        ),
        json.dumps({"results": [row("1", "Rows", replaced_by="2"), row("2", "Skis", expiration_date="2030-01-01")]}),
        json.dumps(letta()),
        f"{entity('A', 'Rows')}\n{entity('B', 'Skis', entityType='person')}",
    ]
    for sample in samples:
        import_from(memory, saved(sample), user_id="ana")
    samples.append(exported(memory))
    chance = random.Random(0)
    for number in range(90):
        with suppress(InvalidInputError):
            import_from(memory, saved(damaged(samples[number % len(samples)], chance)), user_id=f"user {number}")
            if memory.status(user_id=f"user {number}").messages:
                assert import_from(memory, saved(exported(memory, f"user {number}")), user_id="copy", dry_run=True).new
