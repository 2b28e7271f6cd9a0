"""Vaults as people keep them: which note a name means, what is a project, and what is a link."""

from datetime import UTC, datetime

import pytest

from factkeep.domain.errors import ConflictError, NotFoundError
from factkeep.domain.notes import Note
from factkeep.notes.vault.links import links_in
from factkeep.notes.vault.projects import projects_in
from tests.notes.vault.user_folder import ANA, paths


def projects(files):
    return projects_in(Note(f"Projects/{path}", text, 1, datetime.now(UTC), "ana") for path, text in files.items())


@pytest.mark.parametrize(
    "main",
    ["spring-talk.README", "README", "_index", "00 Overview", "Spring Talk", "spring_talk MOC", "Spring talk plan"],
)
def test_the_main_note_is_the_one_named_like_the_project_or_a_readme(main):
    others = ["old topics", "0 ideas", "Project template", "demo/README"]
    [project] = projects({f"spring-talk/{name}.md": "" for name in [*others, main]})
    assert project.note.path == f"Projects/spring-talk/{main}.md"


def test_templates_and_indexes_are_not_projects():
    names = ["Template", "_template", "New project template", "Templates/Talk", "_index", "00 Projects", "Projects MOC"]
    real = ["Email template redesign", "Project 2", "Home", "2027"]
    found = projects({f"{name}.md": "" for name in names + real} | {"Talk template.md": "# {{title}}"})
    assert [project.name for project in found] == real


def test_fenced_code_is_not_a_projects_description_or_its_tasks():
    [project] = projects({"Shed.md": "~~~dataview\nTABLE due\n- [x] a\n- [x] b\n~~~\nBuild a shed.\n"})
    assert (project.description, project.is_ticked_off) == ("Build a shed.", False)


@pytest.mark.parametrize(
    "code",
    [
        "~~~\n[[X]]\n~~~",
        "````\n```\n[[X]]\n```\n````",
        "    [[X]]",
        "``a ` [[X]]``",
        "`over\n[[X]] two lines`",
        "> ~~~\n> [[X]]\n> ~~~",
        "- item\n\n  ~~~\n  [[X]]\n  ~~~",
        "Three marks, ```, in a sentence.",
    ],
)
def test_what_the_markdown_parser_takes_for_code_has_no_links(code):
    assert links_in(f"---\nup: '[[A]]'\n---\n{code}\n\nSee:\n- [[B|b]]\n\t- [[C#top]]\n") == ["A", "B", "C"]


def test_the_doctor_neither_reports_nor_mends_a_link_in_code(vault, desk):
    vault.write("Areas/Hens", "Six.", **ANA)
    desk.save("Areas/Farm.md", "See [[Hens|them]].\n\n~~~\n[[Hens]] [[X]]\n~~~\n")
    vault.move("Hens", "Areas/Birds", **ANA)
    assert [one.fixed for one in vault.doctor(fix=True, **ANA).findings if one.kind == "link"] == [True]
    assert desk.read("Areas/Farm.md") == "See [[Areas/Birds|them]].\n\n~~~\n[[Hens]] [[X]]\n~~~\n"


def test_a_name_that_differs_only_in_case_or_separators_is_the_same_note(memory, vault, desk):
    desk.save("Areas/garden-plan.md", "Beans.\n")
    for write in (vault.write, memory.notes.write):
        for name in ("Areas/Garden Plan", "areas/Garden_Plan.md", "Areas/GardenPlan"):
            with pytest.raises(ConflictError, match=r"'Areas/garden-plan\.md' already exists"):
                write(name, "Peas.", **ANA)
    with pytest.raises(ConflictError, match="already exists"):
        memory.notes.edit("Areas/Garden Plan.md", lambda _: "Peas.", **ANA)
    with pytest.raises(NotFoundError):
        memory.notes.delete("Areas/Garden Plan.md", **ANA)
    assert vault.read("Garden Plan", **ANA).text == "Beans.\n"

    desk.save("Projects/spring-talk/1-11.md", "January.\n")
    assert vault.write("Projects/Spring Talk/11-1", "November.", **ANA).path == "Projects/spring-talk/11-1.md"
    vault.move("garden-plan", "Areas/Garden Plan", **ANA)
    assert paths(memory) == ["Areas/Garden Plan.md", "Projects/spring-talk/1-11.md", "Projects/spring-talk/11-1.md"]


def test_a_note_with_no_extension_reaches_the_folder_and_the_doctor_names_one_that_cannot(memory, vault, desk):
    note = memory.notes.write("Shopping", "Eggs", **ANA)
    assert (note.path, desk.read("Shopping.md")) == ("Shopping.md", "Eggs")
    memory.notes.edit("Shopping", lambda text: f"{text}, milk", **ANA)
    memory.notes.move("Shopping", "Areas/For Dr. Patel", **ANA)
    assert desk.read("Areas/For Dr. Patel.md") == memory.notes.get("Areas/For Dr. Patel", **ANA).text == "Eggs, milk"

    memory.notes.write("todo.txt", "Mow", **ANA)
    assert [one.path for one in vault.doctor(**ANA).findings if one.kind == "file"] == ["todo.txt"]
