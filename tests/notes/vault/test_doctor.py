import os
import time

import pytest

from factkeep.testing import HashEmbeddings, ScriptedChatModel
from tests.notes.vault.user_folder import ANA


def kinds(vault, **options):
    return {(finding.kind, finding.path) for finding in vault.doctor(**ANA, **options).findings}


def test_a_project_needs_an_end_and_an_area_must_not_have_one(vault, desk):
    for path, text in {
        "Projects/Improve my Spanish.md": "Practise daily. It may help.",
        "Projects/Pass the C1 exam on 15 October.md": "",
        "Projects/Shed.md": "---\nDue-Date: 2099-05-01\n---\n",
        "Projects/Taxes.md": "File them.\n\n**Deadline:** March 31",
        "Projects/Recital.md": "# Play the sonata on 4 June\n",
        "Projects/Garden.md": "Started on 2024-03-01.\n",
        "Projects/Api.md": "## Decisions\n\n- 2024-03-01: We use SQLite.\n",
        "Projects/README.md": "What this folder is for.",
        "Areas/Run the marathon by June.md": "",
        "Areas/Health.md": "Saw the dentist on 3 May.",
        "Areas/2025-03-01.md": "A day.",
    }.items():
        desk.save(path, text)
    assert kinds(vault) == {
        *(("area", f"Projects/{name}.md") for name in ("Improve my Spanish", "Garden", "Api")),
        ("project", "Areas/Run the marathon by June.md"),
    }
    assert "Areas" in next(f.message for f in vault.doctor(**ANA).findings if f.kind == "area")


def test_finished_and_stale_projects_are_named_and_never_moved(vault, desk):
    desk.save("Projects/Done.md", "---\nstatus: Done\n---\n")
    desk.save("Projects/Ticked.md", "- [x] one\n- [x] two\n")
    desk.save("Projects/Past.md", "---\ndue: 2020-01-01\n---\n")
    long_ago = time.time() - 90 * 86400
    os.utime(desk.save("Projects/Asleep.md", "---\ndue: 2099-01-01\n---\n- [x] one\n- [ ] two\n"), (long_ago, long_ago))
    before = desk.files()
    finished = {("finished", f"Projects/{name}.md") for name in ("Done", "Ticked", "Past")}
    assert kinds(vault, fix=True) == {*finished, ("stale", "Projects/Asleep.md")}
    assert sorted(vault.sleeptime(**ANA).finished) == ["Done", "Past", "Ticked"]
    assert desk.files() == before


def test_duplicates_and_the_cost_of_system_are_reported(vault, desk):
    desk.save("Areas/Bees.md", "# Bees\nThe hive is behind the barn.\n")
    desk.save("Resources/Hive.md", "---\ntags: x\n---\n# Hive\n\nthe *hive* is behind the barn")
    desk.save("Resources/Other.md", "The barn is behind the hive.\n")
    desk.save("system/long.md", "word " * 3000)
    assert kinds(vault) == {("duplicate", "Resources/Hive.md"), ("system", "system/long.md")}
    assert vault.doctor(**ANA).system_tokens > 3000


def test_fix_mends_links_to_moved_notes_and_changes_nothing_else(memory, vault, desk):
    text = "[[Bees|them]] [[Bees#Hive]] [[hens]] [[Areas/Hens.md]] [[Nowhere]] ![[map.png]] `[[code]]`  \r\n"
    desk.save("Areas/Farm.md", text)
    vault.write("Areas/Bees", "Two hives.", **ANA)
    vault.write("Areas/Hens", "Six hens.", **ANA)
    vault.move("Bees", "Areas/Apiary", **ANA)
    (desk.root / "Areas/Hens.md").rename(desk.root / "Resources/Hens.md")
    memory.flush()
    assert [finding.fixable for finding in vault.doctor(**ANA).findings] == [True, True, False]
    assert desk.read("Areas/Farm.md") == text
    assert [finding.fixed for finding in vault.doctor(fix=True, **ANA).findings] == [True, True, False]
    assert desk.read("Areas/Farm.md") == text.replace("[[Bees", "[[Areas/Apiary").replace(
        "Areas/Hens", "Resources/Hens"
    )
    assert len(vault.doctor(**ANA).findings) == 1


def test_failed_extraction_is_reported_and_retried(make_memory):
    model = ScriptedChatModel([TimeoutError("slow"), '{"facts": []}'])
    memory = make_memory(embeddings=HashEmbeddings(), model=model, policy="on_request")
    memory.add("I keep bees.", **ANA)
    with pytest.raises(Exception, match="slow"):
        memory.flush()
    assert kinds(memory.vault) == {("store", "")}
    assert [finding.fixed for finding in memory.vault.doctor(fix=True, **ANA).findings] == [True]
    assert kinds(memory.vault) == set()
