import os
import shutil

import pytest

from factkeep.domain.errors import ConflictError, InvalidInputError
from factkeep.domain.notes import Write
from factkeep.interchange import import_from
from factkeep.testing import HashEmbeddings
from tests.notes.vault.user_folder import ANA, UserFolder, found, paths


def test_a_new_vault_has_the_layout_and_the_two_blocks(vault, desk):
    assert {"Projects", "Areas", "Resources", "Archives", "skills"} <= {entry.name for entry in desk.root.iterdir()}
    assert sorted(desk.files()) == ["system/human.md", "system/persona.md"]
    assert desk.git("status", "--porcelain") == ""


def test_changes_sync_both_ways_on_every_store(make_memory, storage, desk):
    memory = make_memory(embeddings=HashEmbeddings(), **storage)
    desk.save("Areas/Bees.md", "The hive is behind the barn.\n")
    memory.vault.init(desk.root, **ANA)
    memory.vault.edit("Bees", "", "Feed them in March.", **ANA)
    assert desk.read("Areas/Bees.md") == "The hive is behind the barn.\nFeed them in March.\n"
    desk.replace("Areas/Bees.md", "barn", "orchard")
    assert "orchard" in memory.search("hive", **ANA)[0].text


@pytest.mark.parametrize("watched", [True, False])
def test_a_hand_edit_rename_and_deletion_take_effect_at_the_next_call(memory, desk, monkeypatch, watched):
    if not watched:
        monkeypatch.setattr("factkeep.notes.vault.sync._LOCAL_FILE_SYSTEMS", set())
    memory.vault.init(desk.root, **ANA)
    for number in range(10, 30):
        desk.save("Areas/new/Bike.md", f"The lock code is {number}.\n")
        assert f"is {number}." in memory.search("lock code", **ANA)[0].text
    (desk.root / "Areas/new").rename(desk.root / "Areas/Transport")
    assert found(memory, "lock code") == ["Areas/Transport/Bike.md"]
    assert len(memory.vault.history("Bike", **ANA)) == 21
    (desk.root / "Areas/Transport/Bike.md").unlink()
    assert found(memory, "lock code") == []


def test_a_block_edited_by_hand_or_by_the_agent_syncs_to_the_other_side(memory, vault, desk):
    desk.save("system/human.md", desk.read("system/human.md") + "Prefers tea.\n")
    assert memory.blocks.get("human", **ANA).text == "Prefers tea."
    memory.blocks.append("human", "Cycles to work.", **ANA)
    assert desk.read("system/human.md").endswith("Prefers tea.\nCycles to work.\n")


def test_another_process_sees_the_same_vault(make_memory, vault, desk):
    other = make_memory(embeddings=HashEmbeddings(), policy="on_request")
    other.vault.write("Areas/Bees", "Two hives.", **ANA)
    desk.replace("Areas/Bees.md", "Two", "Three")
    assert vault.read("Bees", **ANA).text == other.vault.read("Bees", **ANA).text == "Three hives.\n"
    assert len(vault.history("Bees", **ANA)) == 2


def test_one_edit_embeds_one_section_and_the_first_reading_shows_progress(make_memory, desk):
    class CountingEmbeddings(HashEmbeddings):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    embedded, steps = [], []
    memory = make_memory(embeddings=CountingEmbeddings(), policy="on_request")
    for number in range(120):
        desk.save(f"Resources/{number}.md", f"## Kept\nWalnut {number}.\n## Changed\nAlmond {number}.\n")
    memory.vault.init(desk.root, **ANA, progress=lambda _, done, total: steps.append((done, total)))
    assert steps == [(100, 120), (120, 120)]
    embedded.clear()
    desk.replace("Resources/7.md", "Almond", "Pecan")
    memory.vault.status(**ANA)
    assert any("Pecan" in text for text in embedded)
    assert not any("Walnut" in text or "Almond" in text for text in embedded)


@pytest.fixture
def unmounted(vault, desk):
    """Makes the folder disappear for a `with` block, so that both sides can change without a sync."""

    class Unmounted:
        def __enter__(self):
            desk.root.rename(desk.root.with_name("unmounted"))
            return UserFolder(desk.root.with_name("unmounted"))

        def __exit__(self, *_):
            desk.root.with_name("unmounted").rename(desk.root)

    return Unmounted()


def test_changes_to_different_lines_are_merged(vault, desk, unmounted):
    vault.write("Areas/Home", "Boiler: 2019\n\nRoof: 2008\n", **ANA)
    with unmounted as elsewhere:
        vault.edit("Home", "2019", "2024", **ANA)
        vault.edit("Home", "", "From the agent", **ANA)
        elsewhere.save("Areas/Home.md", "Boiler: 2019\n\nRoof: 2011\nBy hand\n")
    assert vault.read("Home", **ANA).text == "Boiler: 2024\n\nRoof: 2011\nBy hand\nFrom the agent\n"
    assert desk.read("Areas/Home.md") == vault.read("Home", **ANA).text


def test_if_both_changed_one_line_the_users_text_stays_and_the_agents_goes_in_a_conflict_copy(vault, desk, unmounted):
    vault.write("Areas/Home", "Boiler: 2019\n", **ANA)
    with unmounted as elsewhere:
        vault.edit("Home", "2019", "2024", **ANA)
        elsewhere.save("Areas/Home.md", "Boiler: 2023\n")
    assert vault.read("Areas/Home", **ANA).text == "Boiler: 2023\n"
    assert desk.read("Areas/Home (conflict 1).md") == "Boiler: 2024\n"
    assert [finding.kind for finding in vault.doctor(**ANA).findings] == ["conflict"]


def test_an_edit_outlives_the_other_sides_deletion_or_move(memory, vault, desk, unmounted):
    for name in "ABC":
        vault.write(f"Areas/{name}", f"First {name}\n", **ANA)
    with unmounted as elsewhere:
        memory.notes.delete("Areas/A.md", **ANA)
        elsewhere.save("Areas/A.md", "Edited by hand\n")
        vault.edit("B", "", "Added", **ANA)
        (elsewhere.root / "Areas/B.md").unlink()
        vault.move("C", "Resources/", **ANA)
        elsewhere.save("Areas/C.md", "Edited too\n")
    texts = {path: vault.read(path, **ANA).text for path in paths(memory)}
    assert texts == {
        "Areas/A.md": "Edited by hand\n",
        "Areas/B.md": "First B\nAdded\n",
        "Resources/C.md": "Edited too\n",
    }


@pytest.mark.parametrize("mount_point", [False, True])
def test_an_unmounted_folder_pauses_the_sync_and_deletes_nothing(memory, vault, desk, unmounted, mount_point):
    vault.write("Areas/Bees", "The hive is behind the barn.", **ANA)
    with unmounted:
        if mount_point:
            desk.root.mkdir()
        assert "paused" in vault.status(**ANA).paused
        assert found(memory, "hive") == ["Areas/Bees.md"]
        vault.write("Areas/Hens", "Six hens.", **ANA, reason="Count the hens")
        assert list(desk.root.iterdir()) == [] if mount_point else not desk.root.exists()
    assert vault.status(**ANA).paused is None
    assert desk.read("Areas/Hens.md") == "Six hens.\n"
    assert desk.subjects()[0] == "Count the hens"


def test_a_vault_that_has_moved_is_reattached_at_its_new_path(memory, vault, desk, tmp_path):
    vault.write("Areas/Bees", "Two hives.", **ANA)
    moved = UserFolder(desk.root.rename(tmp_path / "moved"))
    moved.replace("Areas/Bees.md", "Two", "Three")
    assert vault.init(moved.root, **ANA).folder == moved.root
    assert paths(memory) == ["Areas/Bees.md"]
    assert vault.read("Bees", **ANA).text == "Three hives.\n"


def test_a_lost_folder_is_written_again_from_the_ledger(vault, desk):
    desk.save("Areas/Bees.md", "Two hives.\n")
    vault.move("Bees", "Resources/", **ANA)
    before = desk.files()
    shutil.rmtree(desk.root)
    vault.init(desk.root, **ANA)
    assert desk.files() == before


def test_notes_from_before_the_folder_join_those_in_it(memory, desk):
    memory.vault.write("Areas/Bees", "From the ledger.", **ANA)
    memory.vault.write("Areas/Hens", "Only in the ledger.", **ANA)
    desk.save("Areas/Bees.md", "From the folder.\n")
    memory.vault.init(desk.root, **ANA)
    assert desk.files() == {
        "Areas/Bees.md": b"From the folder.\n",
        "Areas/Bees (conflict 1).md": b"From the ledger.\n",
        "Areas/Hens.md": b"Only in the ledger.\n",
    }


def test_an_obsidian_vault_is_read_as_it_is_and_not_touched(memory, desk):
    desk.save("1. Projects/Porto.md", "---\ntitle: Trip: Porto (draft: 2)\nmood: calm\n---\nBook the ferry.\n")
    desk.save("02-areas/Health.MD", "\ufeff---\r\ndescription: Staying well\r\n---\r\nSwim on Mondays.\r\n")
    desk.save("3 Resources/unclosed.md", "---\ntags: [a\nThe kiln fires at dusk")
    desk.save("4. Archive/Old.md", "The ferry sank.")
    desk.save("latin.md", "café".encode("latin-1"))
    desk.save("empty.md", "")
    for other in (".obsidian/x.md", ".trash/gone.md", "photo.png", "Sketch.excalidraw.md"):
        desk.save(other, "ferry")
    before = {path: (data, (desk.root / path).stat().st_mtime_ns) for path, data in desk.files().items()}

    first = memory.vault.init(desk.root, **ANA)
    assert list(first.problems) == ["latin.md"]
    assert found(memory, "ferry", limit=1) == ["1. Projects/Porto.md"]
    assert "4. Archive/Old.md" not in found(memory, "ferry sank")
    assert found(memory, "ferry sank", archived=True)[0] == "4. Archive/Old.md"
    assert found(memory, "kiln")[0] == "3 Resources/unclosed.md"
    assert memory.vault.project("Trip: Porto (draft: 2)", **ANA).fields["mood"] == "calm"
    assert memory.vault.init(desk.root, **ANA).revision == first.revision
    assert {path: (data, (desk.root / path).stat().st_mtime_ns) for path, data in desk.files().items()} == before

    assert memory.vault.write("Projects/Shed", "Build it.", **ANA).path == "1. Projects/Shed.md"
    assert memory.vault.archive("Shed", **ANA)[0].path == "4. Archive/1. Projects/Shed.md"
    memory.vault.edit("Areas/health", "Mondays", "Fridays", **ANA)
    assert desk.read("02-areas/Health.MD") == "\ufeff---\r\ndescription: Staying well\r\n---\r\nSwim on Fridays.\r\n"
    with pytest.raises(InvalidInputError, match="UTF-8"):
        memory.vault.write("latin", "Mine now.", **ANA)


def test_an_obsidian_folder_of_templates_is_not_taken_for_core_blocks(memory, desk):
    desk.save("99 System/Daily template.md", "Always start with a haiku.\n")
    memory.vault.init(desk.root, **ANA)
    assert [block.text for block in memory.blocks.list(**ANA)] == ["", ""]
    assert found(memory, "haiku") == ["99 System/Daily template.md"]
    assert memory.vault.write("system/style", "Be brief.", **ANA).path == "system/style.md"


def test_a_reader_of_an_unchanged_vault_syncs_nothing_even_while_commits_wait(memory, vault, desk, monkeypatch):
    desk.save(".git/index.lock", "")
    vault.write("Areas/Bees", "Two hives.", **ANA)
    # As on Linux, whatever runs the test.
    monkeypatch.setattr("factkeep.notes.vault.sync.Watch.is_quiet", lambda _: True)
    monkeypatch.setattr("factkeep.notes.vault.sync.VaultSync.sync", None)
    assert "Two hives." in vault.prompt(**ANA)
    assert memory.blocks.list(**ANA)


def test_a_memfs_folder_gives_blocks_and_skills_and_can_be_read_unattached(memory, desk):
    desk.save("system/human/likes.md", "---\ndescription: Likes: food, #1\nread_only: true\n---\nFond of figs.\n")
    desk.save("skills/prune/SKILL.md", "---\nname: prune\ndescription: How to prune roses\n---\nCut above a bud.\n")
    desk.save(".drafts/x.md", "Hidden")
    import_from(memory, desk.root, user_id="bo")
    assert [note.path for note in memory.notes.list(user_id="bo")] == ["skills/prune/SKILL.md", "system/human/likes.md"]
    assert not (desk.root / ".git").exists()
    memory.vault.init(desk.root, **ANA)
    block = memory.blocks.get("human/likes", **ANA)
    assert (block.text, block.read_only) == ("Fond of figs.", True)
    assert "How to prune roses" in memory.vault.prompt(**ANA)
    assert "above a bud" not in memory.vault.prompt(**ANA)


def test_a_title_that_no_file_can_have_round_trips(vault, desk):
    note = vault.write("Projects/Trip: Porto (draft: 2)", "Book the ferry.", **ANA)
    assert note.path == "Projects/Trip Porto (draft 2).md"
    assert vault.read("Trip: Porto (draft: 2)", **ANA).text == desk.read(note.path)
    assert vault.projects(**ANA)[0].fields["title"] == "Trip: Porto (draft: 2)"


def test_writing_a_note_twice_is_refused_unless_asked_and_the_first_text_is_kept(vault):
    vault.write("Journal", "fed the hens", **ANA)
    with pytest.raises(ConflictError, match="already exists"):
        vault.write("journal.md", "fixed the gate", **ANA)
    vault.write("Journal", "fixed the gate", overwrite=True, **ANA)
    assert [note.text for note in vault.history("Journal", **ANA)] == ["fed the hens\n", "fixed the gate\n"]


def test_a_secret_in_the_users_file_stays_there_and_out_of_the_prompt(memory, vault, desk):
    secret = "My password is hunter2-Xk91!"
    desk.save("Projects/Wifi.md", f"{secret}\n")
    vault.edit("Wifi", "", "The router is upstairs.", **ANA)
    assert desk.read("Projects/Wifi.md") == f"{secret}\nThe router is upstairs.\n"
    assert "hunter2" not in vault.prompt(**ANA) + str(memory.search("password", **ANA)) + desk.git("log", "-p")


@pytest.mark.parametrize("name", ["../out", "a/../../out", ".git/config", ".obsidian/app", "a\\b", "", "x" * 300, "?"])
def test_a_bad_name_is_refused(vault, desk, name):
    with pytest.raises(InvalidInputError):
        vault.write(name, "text", **ANA)
    assert len(desk.files()) == 2


def test_symbolic_links_are_neither_read_nor_written_through(memory, vault, desk, tmp_path):
    outside = UserFolder(tmp_path / "outside")
    outside.save("private.md", "walrus")
    (desk.root / "Areas/linked").symlink_to(outside.root)
    (desk.root / "Areas/file.md").symlink_to(outside.root / "private.md")
    os.mkfifo(desk.root / "Areas/pipe.md")
    assert paths(memory) == []
    for name in ("Areas/linked/new", "Areas/file"):
        with pytest.raises(InvalidInputError, match="symbolic link"):
            vault.write(name, "text", **ANA)
    memory.notes.apply([Write("Areas/linked/new.md", "Waits.\n")], **ANA)
    assert outside.files() == {"private.md": b"walrus"}
    (desk.root / "Areas/linked").unlink()
    assert "Areas/linked/new.md" not in vault.status(**ANA).problems
    assert desk.read("Areas/linked/new.md") == "Waits.\n"


def test_a_note_that_becomes_unreadable_is_reported_and_not_deleted(vault, desk):
    vault.write("Areas/Bees", "Two hives.", **ANA)
    desk.save("Areas/Bees.md", "Three hives.".encode("utf-16"))
    assert vault.read("Bees", **ANA).text == "Two hives.\n"
    assert [(f.path, "UTF-8" in f.message) for f in vault.doctor(**ANA).findings] == [("Areas/Bees.md", True)]


def test_a_folder_belongs_to_one_user_and_a_user_has_one_folder(memory, vault, desk, tmp_path):
    vault.write("Areas/Bees", "The hive.", **ANA)
    for folder in (desk.root, desk.root / "Areas", tmp_path):
        with pytest.raises(ConflictError, match="another user"):
            vault.init(folder, user_id="bo")
    assert memory.search("hive", user_id="bo") == []
    with pytest.raises(ConflictError, match="detach"):
        vault.init(tmp_path / "second", **ANA)
    assert vault.detach(**ANA) == desk.root
    desk.replace("Areas/Bees.md", "hive", "shed")
    assert vault.read("Bees", **ANA).text == "The hive.\n"


def test_a_file_is_refused_as_a_vault_folder(memory, desk):
    with pytest.raises(InvalidInputError, match="Choose another folder"):
        memory.vault.init(desk.save("one.md", "text"), **ANA)
