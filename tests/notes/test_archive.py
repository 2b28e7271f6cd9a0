import json

import pytest
from typer.testing import CliRunner

from factkeep.cli import app
from factkeep.domain.errors import InvalidInputError, NotAllowedError
from factkeep.testing import HashEmbeddings

ANA = {"user_id": "ana"}


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=HashEmbeddings())


@pytest.fixture
def docs(tmp_path):
    files = {
        "guide.md": "\ufeff# Guide\r\n\r\n## Anchoring\r\nPay out five lengths.\r\n\r\n## Reefing\r\nReef early.\r\n",
        "src/tides.py": "def slack_water():\n    return 6\n",
        ".gitignore": "build/\n",
        "build/out.txt": "generated",
        ".env": "hidden",
    }
    for name, text in files.items():
        (tmp_path / "docs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "docs" / name).write_bytes(text.encode())
    (tmp_path / "docs/chart.png").write_bytes(b"\x89PNG\x00")
    return tmp_path / "docs"


def test_a_folder_is_ingested_and_then_only_what_changed(memory, docs):
    done = memory.archive.ingest(docs, **ANA)
    assert (done.added, list(done.skipped)) == (2, [str(docs / "chart.png")])
    hit = memory.archive.search("anchoring lengths", **ANA)[0]
    assert (hit.kind, hit.text) == ("passage", "Guide > Anchoring\nPay out five lengths.")
    assert (hit.metadata["path"], hit.metadata["line"]) == ("docs/guide.md", 4)
    assert memory.archive.ingest("docs", **ANA).unchanged == 2

    (docs / "guide.md").write_bytes((docs / "guide.md").read_bytes().replace(b"early", b"before dark"))
    (docs / "src/tides.py").unlink()
    done = memory.archive.ingest(docs, **ANA)
    assert (done.updated, done.removed) == (1, 1)
    hits = memory.archive.search("reef anchoring slack_water", **ANA)
    assert sorted(one.text.splitlines()[1] for one in hits) == ["Pay out five lengths.", "Reef before dark."]
    assert hit.id in {one.id for one in hits}
    memory.flush()
    assert memory.facts(**ANA) == []


def test_a_file_that_is_no_longer_text_leaves_no_stale_passage(memory, docs):
    memory.archive.ingest(docs, **ANA)
    (docs / "guide.md").write_bytes(b"\x00GITCRYPT\x00\xff")
    done = memory.archive.ingest(docs, **ANA)
    assert (done.removed, str(docs / "guide.md") in done.skipped) == (1, True)
    assert not any("Reef" in hit.text for hit in memory.archive.search("Reef early", **ANA))


def test_a_folder_of_the_same_name_from_elsewhere_replaces_the_first_only_when_named(memory, docs, tmp_path):
    def found():
        return {hit.metadata["path"]: hit.text for hit in memory.archive.search("Reef", **ANA) if "Reef" in hit.text}

    (newer := tmp_path / "release2/docs").mkdir(parents=True)
    (newer / "rules.txt").write_text("Reef late.")
    memory.archive.ingest(docs, **ANA)
    with pytest.raises(InvalidInputError, match="another name to keep both"):
        memory.archive.ingest(newer, **ANA)
    memory.archive.ingest(newer, name="next", **ANA)
    assert set(found()) == {"docs/guide.md", "next/rules.txt"}
    memory.archive.ingest(newer, name="docs", **ANA)
    assert set(found()) == {"docs/rules.txt"}
    assert str(tmp_path) not in str(memory.archive.search("Reef", **ANA)[0].metadata)
    assert (memory.archive.remove("docs", **ANA).removed, found()) == (1, {})


def test_a_file_that_is_ingested_alone_and_with_its_folder_is_there_once(memory, docs):
    memory.archive.ingest(docs, **ANA)
    (docs / "guide.md").write_text("Reef late.")
    for path in (docs / "guide.md", docs):
        memory.archive.ingest(path, **ANA)
        assert [hit.text for hit in memory.archive.search("Reef", **ANA) if "Reef" in hit.text] == ["guide\nReef late."]


def test_each_project_and_user_has_its_own_copy(memory, docs):
    for project in ("a", "b"):
        assert memory.archive.ingest(docs, project_id=project, **ANA).added == 2
    memory.erase(project_id="a", **ANA)
    assert memory.archive.search("reef", project_id="a", **ANA) == memory.archive.search("reef", user_id="bo") == []
    assert memory.archive.search("reef", project_id="b", **ANA)


def test_what_cannot_be_ingested_is_refused_with_the_reason(memory, docs):
    with pytest.raises(InvalidInputError, match="no file or folder"):
        memory.archive.ingest(docs / "missing", **ANA)
    with pytest.raises(InvalidInputError, match="not UTF-8"):
        memory.archive.ingest(docs / "chart.png", **ANA)
    memory.consent.set("off", **ANA)
    with pytest.raises(NotAllowedError):
        memory.archive.ingest(docs, **ANA)


def test_the_commands_ingest_and_show_the_prompt(docs):
    assert "2 files added" in CliRunner().invoke(app, ["ingest", str(docs), "-u", "ana"]).stdout
    asked = ["context", "How many lengths do I pay out when anchoring?", "-u", "ana"]
    assert "five lengths" in CliRunner().invoke(app, asked).stdout
    parts = json.loads(CliRunner().invoke(app, [*asked, "--json"]).stdout)["parts"]
    assert [part["name"] for part in parts if part["tokens"]] == ["messages", "recalled"]
