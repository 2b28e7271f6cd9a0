"""`erase` and `forget`, with a folder attached."""

from tests.notes.vault.user_folder import ANA, UserFolder, found, paths

_MARKER = "canary-plum-73914"


def stored(memory):
    return "".join(note.text + note.reason for note in memory.notes.changes(**ANA))


def test_erase_removes_a_vault_that_factkeep_created_and_nobody_elses(memory, vault, desk, tmp_path):
    other = UserFolder(tmp_path / "bo")
    vault.init(other.root, user_id="bo")
    vault.write("Areas/Bees", _MARKER, **ANA)
    desk.save("Areas/Mine.md", _MARKER)
    assert memory.erase(**ANA).remains == ()
    assert not desk.root.exists()
    assert (paths(memory), vault.prompt(**ANA), vault.status(**ANA).folder) == ([], "", None)
    assert len(other.files()) == 2
    assert not any(_MARKER.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_erase_deletes_nothing_of_the_users_in_a_folder_that_they_brought(memory, desk):
    desk.save("Mine.md", "By hand.\n")
    desk.save("photo.png", b"\x89PNG")
    desk.commit_all()
    memory.vault.init(desk.root, **ANA)
    memory.vault.write("Agents", _MARKER, **ANA)
    memory.vault.write("Shared", "By the agent.", **ANA)
    desk.save("Shared.md", "By the agent.\nAnd by hand.\n")
    notes, history = memory.erase(**ANA).remains
    assert sorted(desk.files()) == ["Mine.md", "Shared.md", "photo.png"]
    assert desk.subjects()[-1] == "Mine"
    assert ("own notes (2)" in notes, "git history" in history, str(desk.root) in history) == (True, True, True)
    assert memory.search("hand", **ANA) == []


def test_erase_removes_the_history_that_only_factkeep_made(memory, desk):
    desk.save("Mine.md", "By hand.\n")
    memory.vault.init(desk.root, **ANA)
    memory.vault.write("Agents", _MARKER, **ANA)
    assert len(memory.erase(**ANA).remains) == 1
    assert [entry.name for entry in desk.root.iterdir()] == ["Mine.md"]


def test_erase_says_so_if_the_folder_is_missing(memory, vault, desk, tmp_path):
    desk.root.rename(tmp_path / "unmounted")
    desk.save("Unrelated.md", "Something else is here now.")
    [remains] = memory.erase(**ANA).remains
    assert "remains" in remains
    assert list(desk.files()) == ["Unrelated.md"]


def test_forgetting_a_section_leaves_the_rest_of_the_note(memory, vault, desk):
    vault.write("Areas/Home", f"## Safe\nThe old safe holds {_MARKER}.\n\n## Roof\nSlate.\n", **ANA)
    vault.edit("Home", "old safe", "safe", **ANA)
    [remains] = memory.forget(memory.search(_MARKER, **ANA)[0].id, **ANA).remains
    assert "git history" in remains
    assert desk.read("Areas/Home.md") == "## Safe\n\n## Roof\nSlate.\n"
    assert _MARKER not in stored(memory) + desk.git("show", "HEAD:Areas/Home.md")
    assert not any(_MARKER.encode() in file.read_bytes() for file in desk.root.rglob("*") if file.is_file())
    assert found(memory, "slate roof")[0] == "Areas/Home.md"


def test_the_users_own_lines_stay_in_their_file_and_do_not_come_back(memory, desk):
    text = f"## Safe\nIt holds {_MARKER}.\n\n## Roof\nSlate.\n"
    desk.save("Home.md", text)
    memory.vault.init(desk.root, **ANA)
    receipt = memory.forget(memory.search(_MARKER, **ANA)[0].id, **ANA)
    assert "Home.md still has" in receipt.remains[0]
    assert desk.read("Home.md") == text
    desk.replace("Home.md", "Slate", "Thatch")
    memory.vault.edit("Home", "", "New gutters.", **ANA)
    (desk.root / "Home.md").rename(desk.root / "House.md")
    assert memory.vault.read("House", **ANA).text == "## Safe\n\n## Roof\nThatch.\nNew gutters.\n"
    assert _MARKER in desk.read("House.md")
    assert _MARKER not in stored(memory)


def test_forgetting_what_was_said_takes_out_the_line_filed_from_it_and_the_reverse(memory, vault, desk):
    [first] = memory.add(f"We chose {_MARKER} for storage.", project_id="api", thread_id="t", **ANA)
    memory.add("Turns out the walrus cache leaks.", project_id="api", thread_id="u", **ANA)
    vault.sleeptime(**ANA)
    assert memory.forget(first, **ANA).remains
    assert _MARKER not in desk.read("Projects/api.md") + stored(memory)
    assert "walrus" in desk.read("Projects/api.md")
    memory.forget(vault.search("walrus", **ANA)[0].id, **ANA)
    assert not any("walrus" in hit.text for hit in memory.search("walrus cache", **ANA))


def test_a_forgotten_fact_leaves_the_blocks_file(memory, vault, desk):
    fact = memory.remember("I keep a walrus in Graz.", **ANA)
    memory.blocks.append("human", "Likes figs. Keeps a walrus in Graz.", **ANA)
    memory.forget(fact.id, **ANA)
    assert "walrus" not in desk.read("system/human.md") + stored(memory)
    assert "Likes figs." in desk.read("system/human.md")


def test_purging_a_note_deletes_its_file_only_if_factkeep_alone_wrote_it(memory, vault, desk):
    vault.write("Agents", "By the agent.", **ANA)
    desk.save("Mine.md", "By hand.\n")
    for path in ("Agents.md", "Mine.md"):
        memory.notes.purge(path, **ANA)
    assert ("Agents.md" in desk.files(), "Mine.md" in desk.files(), paths(memory)) == (False, True, [])
