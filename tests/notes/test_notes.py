from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from factkeep.domain.errors import ConflictError, InvalidInputError, NotFoundError
from factkeep.domain.notes import Delete, Move, Write, role_of
from factkeep.notes import front_matter
from factkeep.notes.passages import sections
from factkeep.testing import HashEmbeddings

PORTO = (
    "---\ntitle: Trip: Porto (draft: 2)\n---\n# Ferry\nThe ferry leaves at nine.\n\n# Hotel\nWe stay at the Azulejo.\n"
)
ANA = {"user_id": "ana"}


class CountingEmbeddings(HashEmbeddings):
    def embed_documents(self, texts):
        seen.extend(texts)
        return super().embed_documents(texts)


seen = []


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=CountingEmbeddings(), policy="on_request")


def test_a_note_is_found_by_section_and_cites_its_place(make_memory, storage):
    memory = make_memory(embeddings=HashEmbeddings(), **storage)
    note = memory.notes.write("Projects/Porto.md", PORTO, **ANA)
    assert memory.notes.get("Projects/Porto.md", **ANA) == note
    assert note.text == PORTO
    hit = memory.search("Azulejo", **ANA)[0]
    assert (hit.kind, hit.text) == ("note", "Porto > Hotel\nWe stay at the Azulejo.")
    assert hit.metadata == {"path": "Projects/Porto.md", "heading": "Hotel", "line": 8, "last_line": 8}
    assert memory.notes.list("projects", **ANA) == [note]
    assert memory.notes.list(user_id="bo") == []


def test_an_edit_embeds_only_what_changed(memory, make_memory):
    first = memory.notes.write("Porto.md", PORTO, **ANA)
    hotel = memory.search("Azulejo", **ANA)[0]
    memory.embedder.drop_cached()
    seen.clear()
    memory.notes.write("Porto.md", PORTO.replace("nine.", "ten.\nBring a coat."), revision=first.revision, **ANA)
    assert seen
    assert not any("Azulejo" in text for text in seen)
    moved = memory.search("Azulejo", **ANA)[0]
    assert (moved.id, moved.metadata["line"]) == (hotel.id, 9)
    assert not any("nine" in hit.text for hit in memory.search("ferry nine", **ANA))


def test_a_stale_change_undoes_its_whole_list(memory):
    first = memory.notes.write("Journal.md", "fed the hens", **ANA)
    with pytest.raises(ConflictError, match="already exists"):
        memory.notes.write("Journal.md", "fixed the gate", **ANA)
    memory.notes.write("Journal.md", "fixed the gate", revision=first.revision, **ANA)
    with pytest.raises(ConflictError, match="has changed"):
        memory.notes.apply([Write("New.md", "new"), Delete("Journal.md", first.revision)], **ANA)
    assert [note.path for note in memory.notes.list(**ANA)] == ["Journal.md"]
    assert [note.text for note in memory.notes.history("Journal.md", **ANA)] == ["fed the hens", "fixed the gate"]


def test_concurrent_edits_lose_nothing(memory):
    def add(number):
        memory.notes.edit("List.md", lambda text: f"{text or ''}{number}\n", **ANA)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(24)))
    assert sorted(map(int, memory.notes.get("List.md", **ANA).text.split())) == list(range(24))


def test_history_follows_a_move_and_an_archived_note_is_found_only_when_asked_for(memory):
    first = memory.notes.write("1. Projects/Porto.md", PORTO, **ANA)
    memory.notes.apply([Move(first.path, "4. Archive/Porto.md"), Write(first.path, "Another trip")], **ANA)
    assert [note.text for note in memory.notes.history("4. Archive/Porto.md", **ANA)] == [PORTO, PORTO]
    assert not any("Azulejo" in hit.text for hit in memory.search("Azulejo", **ANA))
    assert memory.search("Azulejo", archived=True, **ANA)[0].metadata["path"] == "4. Archive/Porto.md"
    changes = memory.notes.changes(first.revision, **ANA)
    assert [(note.deleted, note.moved_from) for note in changes] == [(True, None), (False, first.path), (False, None)]


def test_a_purged_note_leaves_neither_path_nor_text(memory):
    memory.notes.write("canary-plum.md", "canary-plum one", **ANA)
    memory.notes.write("canary-plum.md", "canary-plum two", revision=None, **ANA)
    last = memory.notes.move("canary-plum.md", "Areas/canary-plum.md", **ANA)
    memory.notes.purge(last.path, **ANA)
    assert [(note.path, note.previous) for note in memory.notes.changes(**ANA)] == [("", last.revision)]
    with pytest.raises(NotFoundError):
        memory.notes.history(last.path, **ANA)
    memory.close()
    assert not any(
        b"canary-plum" in file.read_bytes() for file in memory.settings.data_dir.rglob("*") if file.is_file()
    )


def test_secrets_stay_only_in_the_text_of_a_mirrored_file(memory):
    text = "The wifi password is hunter2x."
    ours, theirs = memory.notes.apply([Write("a.md", text), Write("b.md", text, mirrored=True)], **ANA)
    assert "hunter2x" not in ours.text
    assert theirs.text == text
    assert ["hunter2x" in hit.text for hit in memory.search("wifi password", **ANA)] == [False, False]


@pytest.mark.parametrize("path", ["", "/etc/a", "../a", "a/../b", "a//b", "a\\b", "C:/a", ".git/config", "a\nb", 3])
def test_a_path_that_could_leave_its_folder_is_refused(memory, path):
    with pytest.raises(InvalidInputError):
        memory.notes.write(path, "text", **ANA)


def test_archives_are_known_however_they_are_spelled():
    def is_archived(path):
        return role_of(path) == "archives"

    assert all(map(is_archived, ["Archives/a.md", "4. Archive/a.md", "04-archives/b/a.md", "PARA/_archive/a.md"]))
    assert not any(map(is_archived, ["Archive.md", "Projects/Archive the photos/a.md"]))


def test_a_file_reads_the_same_with_any_line_ends_and_a_byte_order_mark():
    for saved in (PORTO.replace("\n", "\r\n"), PORTO.replace("\n", "\r"), f"\ufeff{PORTO}"):
        assert sections(saved, "a.MD") == sections(PORTO, "a.md")
        assert front_matter.fields(saved) == {"title": "Trip: Porto (draft: 2)"}


def test_a_comment_in_a_code_block_is_no_heading():
    assert [part.heading for part in sections("# Set-up\n```sh\n# install\nmake\n```\n", "a.md")] == ["Set-up"]


@given(
    st.lists(st.sampled_from(["word ", "\n", "\n\n", "    ", "x" * 700, "語" * 500, "long line " * 90]), max_size=30)
)
def test_sections_are_small_and_hold_all_the_text(pieces):
    text = "".join(pieces)
    found = sections(text, "a.txt")
    assert all(len(part.text) <= 1202 for part in found)
    assert "".join("".join(part.text for part in found).split()) == "".join(text.split())
