from concurrent.futures import ThreadPoolExecutor

import pytest

from factkeep.domain.errors import ConflictError, InvalidInputError, NotAllowedError, NotFoundError
from factkeep.testing import HashEmbeddings

ANA = {"user_id": "ana"}


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=HashEmbeddings())


def test_a_hand_written_file_is_a_block_and_an_edit_keeps_its_front_matter(memory):
    head = "\ufeff---\r\n# mine\r\ndescription: Family: who is who\r\nlimit: 40\r\n---\r\n"
    memory.notes.write("System/Human/family.md", f"{head}Sister Ines\r\n", **ANA)
    memory.notes.write("system/Persona.md", "---\nread_only: true\n---\nA patient tutor.", **ANA)
    block = memory.blocks.append("human/family", "Brother Rui", **ANA)
    assert (block.text, block.description, block.limit) == ("Sister Ines\nBrother Rui", "Family: who is who", 40)
    assert memory.notes.get(block.path, **ANA).text.startswith(head)
    assert [block.label for block in memory.blocks.list(**ANA)] == ["Persona", "human", "Human/family"]
    assert memory.search("Ines", **ANA) == []
    with pytest.raises(InvalidInputError, match="limit is 40"):
        memory.blocks.append("human/family", "A cousin in every port", **ANA)
    with pytest.raises(NotAllowedError):
        memory.blocks.replace("persona", "patient", "rude", **ANA)


def test_a_secret_in_a_hand_written_block_stays_out_of_the_prompt(memory, tmp_path):
    key = "sk-proj-" + "Ab3dEf9h" * 6
    (tmp_path / "vault/system").mkdir(parents=True)
    (tmp_path / "vault/system/human.md").write_text(f"---\ndescription: Uses {key}\n---\nSails. Key: {key}\n")
    memory.vault.init(tmp_path / "vault", **ANA)
    prompt = "".join(part.text for part in memory.threads.prompt(**ANA).parts)
    assert "Sails." in prompt and key not in prompt


def test_text_cannot_pass_for_front_matter(memory):
    memory.notes.write("system/plain.md", "", **ANA)
    block = memory.blocks.append("plain", "---\nlimit: 999999\n---\nHello", **ANA)
    assert (block.limit, block.text) == (5000, "---\nlimit: 999999\n---\nHello")


def test_members_who_edit_a_shared_block_at_once_lose_nothing(make_memory, storage):
    memory = make_memory(embeddings=HashEmbeddings(), **storage)
    memory.spaces.create("crew", **ANA)
    memory.spaces.grant("crew", "bo", "write", **ANA)
    first = memory.blocks.write("jobs", "", description="To do", space="crew", **ANA)

    def add(n):
        memory.blocks.append("jobs", f"job {n}", user_id=["ana", "bo"][n % 2], space="crew")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(12)))
    assert set(memory.blocks.get("jobs", space="crew", **ANA).text.splitlines()) == {f"job {n}" for n in range(12)}
    assert {note.author for note in memory.notes.history(first.path, space="crew", **ANA)} == {"ana", "bo"}
    with pytest.raises(ConflictError):
        memory.blocks.write("jobs", "nothing", revision=first.revision, space="crew", **ANA)
    with pytest.raises(NotFoundError):
        memory.blocks.list(user_id="cy", space="crew")
