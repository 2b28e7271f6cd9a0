from factkeep.domain.scope import Scope
from factkeep.memory.commands import run_command
from factkeep.testing import HashEmbeddings


def test_facts_shows_what_was_just_said_and_forget_takes_its_id(make_memory):
    memory, ana = make_memory(embeddings=HashEmbeddings(), workers=0), Scope("ana")
    memory.add("I keep bees.", user_id="ana")
    text, id, _ = run_command(memory, "/facts", ana).split("`")
    assert "I keep bees." in text
    assert run_command(memory, f"/forget {id}", ana) == "Forgot 1 fact, and removed the words from 1 message."
    stated, [asked] = memory.remember("Plays the oboe", user_id="ana"), memory.add("Is it raining?", user_id="ana")
    assert run_command(memory, f"/forget {stated.id}", ana) == "Forgot 1 fact."
    assert run_command(memory, f"/forget {asked}", ana) == "Removed the words from 1 message."
    memory.consent.make_private("t", user_id="ana")
    assert "private" in run_command(memory, "/remember Keeps hens", ana, thread_id="t")
    assert run_command(memory, "/facts", ana) == "No facts are remembered."
