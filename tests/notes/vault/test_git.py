import pytest
from typer.testing import CliRunner

from factkeep.cli import app
from factkeep.domain.errors import ConflictError
from tests.notes.vault.user_folder import ANA, UserFolder


def test_each_change_is_one_commit_with_its_reason(vault, desk):
    vault.write("Projects/Shed", "Buy wood.", reason="Start the shed", **ANA)
    vault.edit("Shed", "wood", "larch", reason="Name the wood", **ANA)
    vault.move("Shed", "Projects/Hut", **ANA)
    vault.archive("Hut", reason="It is built", **ANA)
    assert desk.subjects()[:4] == [
        "It is built",
        "Move Projects/Shed.md to Projects/Hut.md",
        "Name the wood",
        "Start the shed",
    ]
    assert len(desk.git("log", "--follow", "--format=%s", "Archives/Projects/Hut.md").splitlines()) == 4
    assert desk.git("status", "--porcelain") == ""
    desk.git("fsck", "--strict")


def test_archiving_a_project_of_several_notes_is_one_commit(vault, desk):
    for name in ("Shed", "Costs"):
        vault.write(f"Projects/Shed/{name}", name, **ANA)
    vault.archive("Shed", **ANA)
    assert desk.subjects()[:2] == ["Archive Shed", "Add Projects/Shed/Costs.md"]
    assert desk.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("set_up", "commits"),
    [
        ([("init", "-q"), ("add", "--intent-to-add", "Mine.md")], True),
        ([("init", "-q"), ("add", "Mine.md"), ("update-index", "--index-version", "4")], True),
        ([("init", "-q"), ("add", "Mine.md"), ("update-index", "--split-index")], False),
        ([("init", "-q", "--object-format=sha256"), ("add", "Mine.md")], False),
    ],
)
def test_an_unusual_repository_is_never_damaged(memory, desk, set_up, commits):
    desk.save("Mine.md", "Mine\n")
    for command in set_up:
        desk.git(*command)
    before = desk.git("status", "--porcelain")
    memory.vault.init(desk.root, **ANA)
    memory.vault.write("Note", "Text", **ANA)
    assert desk.git("status", "--porcelain") == before + ("" if commits else "?? Note.md\n")
    assert list(memory.vault.status(**ANA).problems) == ([] if commits else [".git"])
    desk.git("fsck", "--strict")


def test_git_revert_counts_as_an_edit_by_hand(vault, desk):
    vault.write("Areas/Bees", "Two hives.", **ANA)
    vault.edit("Bees", "Two", "Nine", **ANA)
    desk.git("revert", "--no-edit", "HEAD")
    assert vault.read("Bees", **ANA).text == "Two hives.\n"


def test_diff_and_revert_work_on_any_revision_and_keep_later_ones(vault, desk):
    vault.write("Areas/Bees", "Two hives.\nIn the orchard.\n", **ANA)
    wrong = vault.edit("Bees", "Two", "Nine", **ANA)
    desk.replace("Areas/Bees.md", "orchard", "meadow")
    assert "-Two hives.\n+Nine hives." in vault.diff("Bees", wrong.revision, **ANA)
    assert "+In the meadow." in vault.diff("Bees", **ANA)
    with pytest.raises(ConflictError, match="later change"):
        vault.revert("Bees", vault.history("Bees", **ANA)[0].revision, **ANA)
    vault.revert("Bees", wrong.revision, **ANA)
    assert desk.read("Areas/Bees.md") == "Two hives.\nIn the meadow.\n"


def test_revert_undoes_a_move_a_deletion_and_a_creation(vault, desk):
    created = vault.write("Areas/Bees", "Two hives.", **ANA)
    vault.archive("Bees", **ANA)
    vault.revert("Bees", **ANA)
    (desk.root / "Areas/Bees.md").unlink()
    vault.revert("Areas/Bees.md", **ANA)
    assert desk.read("Areas/Bees.md") == "Two hives.\n"
    vault.revert("Bees", created.revision, **ANA)
    assert "Areas/Bees.md" not in desk.files()


def test_the_users_uncommitted_work_stays_theirs_and_their_hooks_do_not_run(memory, desk):
    desk.save("Areas/Bees.md", "One\nTwo\nThree\n")
    desk.save("Areas/Hens.md", "Hens\n")
    desk.commit_all()
    for hook in ("pre-commit", "commit-msg", "post-commit", "reference-transaction"):
        desk.save(f".git/hooks/{hook}", "#!/bin/sh\ntouch hook-ran\n").chmod(0o755)
    desk.save("Areas/Bees.md", "Staged\nOne\nTwo\nThree\n")
    desk.save("Areas/Hens.md", "Hens, staged\n")
    desk.git("add", "-A")
    desk.save("Areas/Bees.md", "Staged\nOne\nUnstaged\nTwo\nThree\n")
    desk.save("Areas/Draft.md", "Untracked\n")

    memory.vault.init(desk.root, **ANA)
    assert desk.subjects() == ["Mine"]
    memory.vault.edit("Bees", "Three", "Agent", **ANA)
    memory.vault.edit("Draft", "", "Agent", **ANA)
    memory.vault.move("Hens", "Resources/", **ANA)

    assert desk.git("show", "HEAD:Areas/Bees.md") == "One\nTwo\nAgent\n"
    assert desk.git("show", ":Areas/Bees.md") == "Staged\nOne\nTwo\nAgent\n"
    assert desk.read("Areas/Bees.md") == "Staged\nOne\nUnstaged\nTwo\nAgent\n"
    assert desk.git("show", "HEAD:Resources/Hens.md") == "Hens\n"
    assert desk.git("show", ":Resources/Hens.md") == "Hens, staged\n"
    assert desk.git("show", "HEAD:Areas/Draft.md") == "Agent\n"
    assert "hook-ran" not in desk.files()


@pytest.mark.parametrize("obstacle", ["index.lock", "MERGE_HEAD"])
def test_commits_wait_while_the_users_git_is_busy(vault, desk, obstacle):
    busy = desk.save(f".git/{obstacle}", "")
    vault.write("Areas/Bees", "Two hives.", reason="First", **ANA)
    vault.edit("Bees", "Two", "Three", reason="Second", **ANA)
    assert desk.read("Areas/Bees.md") == "Three hives.\n"
    assert "Cannot commit" in vault.status(**ANA).problems[".git"]
    busy.unlink()
    assert not vault.status(**ANA).problems
    assert desk.subjects()[:2] == ["Second", "First"]
    assert desk.git("status", "--porcelain") == ""


def test_what_git_ignores_or_would_encrypt_is_not_committed(vault, desk):
    desk.save(".gitignore", "Private/\n")
    desk.save("Sealed/.gitattributes", "*.md filter=git-crypt\n")
    for name in ("Private/Diary", "Sealed/Diary"):
        assert vault.write(name, "walrus", **ANA).path in desk.files()
    assert "walrus" not in desk.git("log", "-p")


def test_a_folder_that_the_repository_around_it_does_not_track_gets_its_own(memory, tmp_path):
    project = UserFolder(tmp_path / "project")
    project.save("code.py", "One\n")
    project.commit_all()
    memory.vault.init(project.root / "docs", **ANA)
    memory.vault.write("Hens", "Six.", reason="Count the hens", **ANA)
    assert (project.subjects(), UserFolder(project.root / "docs").subjects()[0]) == (["Mine"], "Count the hens")


@pytest.mark.parametrize("folder", ["docs", "."])
def test_a_source_repository_gets_commits_only_when_asked(memory, tmp_path, folder):
    project = UserFolder(tmp_path / "project")
    for path in ("pyproject.toml", "docs/Bees.md"):
        project.save(path, "One\n")
    project.commit_all()
    project.git("gc", "-q")
    assert not memory.vault.init(project.root / folder, **ANA).commits
    memory.vault.edit("Bees", "One", "Two", **ANA)
    assert (project.subjects(), project.git("status", "--porcelain")) == (["Mine"], " M docs/Bees.md\n")

    assert memory.vault.init(commit=True, **ANA).commits
    memory.vault.write("Hens", "Six.", reason="Count the hens", **ANA)
    assert project.subjects() == ["Count the hens", "Mine"]
    assert project.git("status", "--porcelain") == " M docs/Bees.md\n"


def test_the_command_can_leave_git_alone_and_says_so(desk):
    result = CliRunner().invoke(app, ["init", str(desk.root), "--no-commit"])
    assert "Nothing is committed to git" in result.stdout
    assert "system/human.md" in desk.files()
    assert not (desk.root / ".git").exists()
