from itertools import count, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from factkeep import ConflictError, InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.scope import Place
from factkeep.graph.store import MemoryStore
from tests.scan import files_holding

AWKWARD = ["ana", "Ana", "ana ", "ana-b", "ana_b", "ana%", "a.na@x.io", "' OR 1=1 --", "../ana", "аna", "*", "0", "😀"]


@pytest.fixture
def memory(make_memory, storage):
    return make_memory(**storage)


def texts(records):
    return sorted(record.text for record in records)


def test_no_call_reads_or_writes_across_users(memory):
    rounds = count()

    @settings(max_examples=12)
    @given(st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=2, unique=True))
    def check(names):
        prefix = next(rounds)
        mine, theirs = ({"user_id": f"{prefix}{name}"} for name in names)
        fact = memory.remember("Cousin Zephyrine keeps bees", **mine)
        (message,) = memory.add("Zephyrine has ferrets", thread_id=f"t{prefix}", **mine)
        memory.consent.make_private(f"p{prefix}", **mine)
        memory.notes.write("Areas/bees.md", "Zephyrine's hives", **mine)
        memory.spaces.create(f"team{prefix}", **mine)
        memory.remember("Zephyrine joins on Monday", space=f"team{prefix}", **mine)
        memory.remember("Keeps hens", **theirs)

        seen = [
            memory.facts(**theirs),
            memory.search("Zephyrine", limit=50, **theirs),
            memory.context("Zephyrine", **theirs),
            memory.review.pending(**theirs),
            memory.notes.list(**theirs),
            memory.entities.list(**theirs),
            memory.audit.trail(**theirs),
            memory.spaces.joined(**theirs),
        ]
        assert "Zephyrine" not in repr(seen) and fact.id not in repr(seen)
        for call in (
            lambda: memory.fact(fact.id, **theirs),
            lambda: memory.get(message, **theirs),
            lambda: memory.history(fact.id, **theirs),
            lambda: memory.update(fact.id, "x", **theirs),
            lambda: memory.batch_update([{"id": fact.id, "text": "x"}], **theirs),
            lambda: memory.forget(fact.id, **theirs),
            lambda: memory.forget(message, **theirs),
            lambda: memory.review.approve(fact.id, **theirs),
            lambda: memory.delete_thread(f"p{prefix}", **theirs),
            lambda: memory.consent.make_private(f"p{prefix}", **theirs),
            lambda: memory.facts(space=f"team{prefix}", **theirs),
            lambda: memory.search("Zephyrine", space=f"team{prefix}", **theirs),
            lambda: memory.remember("x", space=f"team{prefix}", **theirs),
            lambda: memory.audit.trail(space=f"team{prefix}", **theirs),
            lambda: memory.spaces.grant(f"team{prefix}", theirs["user_id"], **theirs),
            lambda: memory.spaces.share(fact.id, f"team{prefix}", **theirs),
        ):
            with pytest.raises(NotFoundError):
                call()
        memory.erase(**theirs)
        assert memory.fact(fact.id, **mine) == fact
        assert memory.get(message, **mine).text == "Zephyrine has ferrets"

    check()


def test_another_users_id_is_refused_in_the_words_for_one_that_does_not_exist(memory):
    fact = memory.remember("Keeps bees", user_id="ana")
    refusals = set()
    for id in (fact.id, "no-such-id"):
        with pytest.raises(NotFoundError) as refusal:
            memory.forget(id, user_id="bo")
        refusals.add(str(refusal.value).replace(id, "ID"))
    assert len(refusals) == 1


def test_a_read_sees_its_own_place_and_what_is_general_but_no_sibling(memory):
    places = [Place(*ids) for ids in product((None, "a1", "a2"), (None, "p1", "p2"))]
    for place in places:
        memory.remember(f"Fact {place.agent_id} {place.project_id}", user_id="u1", **place._asdict())
    assert texts(memory.facts(user_id="u1", agent_id="a1", project_id="p1")) == [
        "Fact None None",
        "Fact None p1",
        "Fact a1 None",
        "Fact a1 p1",
    ]
    for place in places:
        expected = sorted(f"Fact {other.agent_id} {other.project_id}" for other in places if place.sees(other))
        assert texts(memory.facts(user_id="u1", **place._asdict())) == expected
        assert texts(memory.search("Fact", limit=20, user_id="u1", **place._asdict())) == expected


def test_an_allergy_is_general_wherever_it_was_said(memory):
    memory.add("I'm allergic to nuts.", user_id="ana", project_id="lunch")
    memory.flush(user_id="ana")
    assert texts(memory.facts(user_id="ana", project_id="party")) == ["I'm allergic to nuts."]


def test_erasing_a_project_leaves_the_rest(memory):
    for project in (None, "a", "b"):
        memory.remember(f"Note from {project}", user_id="ana", project_id=project)
    assert memory.erase(user_id="ana", project_id="a").facts == 1
    assert texts(memory.facts(user_id="ana")) == ["Note from None", "Note from b"]


@pytest.mark.parametrize("storage", [{"store": "chroma"}], ids=["chroma"])
def test_erasure_counts_the_store_items_that_the_app_put_under_the_users_id(memory):
    store = MemoryStore(memory)
    store.put(("settings", "ana"), "theme", {"dark": True})
    store.put(("settings", "ana", "phone"), "theme", {"dark": False})
    store.put(("profiles",), "ana", {"city": "Leeds"})
    store.put(("settings", "bo%2Eb@x%2Eio"), "theme", {"dark": True})
    [line] = memory.erase(user_id="ana").remains
    assert "3 of the app's own items under this user's id." in line
    assert "1 of the app's own items" in memory.erase(user_id="bo.b@x.io").remains[0]
    assert memory.erase(user_id="an").remains == ()
    # An id that is also one of the app's labels deletes nobody's items.
    assert "ana" not in memory.erase(user_id="settings").remains[0]
    assert "ana" not in memory.erase(user_id="phone").remains[0]
    assert len(store.search(("settings",))) == 3


@pytest.fixture
def team(memory):
    memory.spaces.create("team", user_id="runa")
    memory.spaces.grant("team", "teo", "write", user_id="runa")
    memory.spaces.grant("team", "ida", "read", user_id="runa")
    return memory.remember("Stand-up is at 9", user_id="runa", space="team")


def test_a_space_records_its_creator_and_each_editor_and_catches_a_clash(memory, team):
    memory.update(team.id, "Stand-up is at 9:30", revision=team.revision, user_id="teo", space="team")
    (fact,) = memory.facts(user_id="ida", space="team", author="runa")
    assert (fact.text, fact.creator, fact.author) == ("Stand-up is at 9:30", "runa", "teo")
    with pytest.raises(ConflictError, match="teo changed"):
        memory.update(team.id, "Stand-up is at 10", revision=team.revision, user_id="runa", space="team")
    with pytest.raises(InvalidInputError, match="revision"):
        memory.update(team.id, "Stand-up is at 10", user_id="runa", space="team")
    assert [r.author for r in memory.history(team.id, user_id="ida", space="team")] == ["runa", "teo"]


def test_grants_bound_what_a_member_can_do_and_revoking_works_at_once(memory, team):
    with pytest.raises(NotAllowedError, match="write access"):
        memory.forget(team.id, user_id="ida", space="team")
    with pytest.raises(NotAllowedError, match="admin access"):
        memory.spaces.grant("team", "eve", user_id="teo")
    with pytest.raises(ConflictError, match="taken"):
        memory.spaces.create("team", user_id="eve")
    with pytest.raises(InvalidInputError, match="needs an admin"):
        memory.spaces.revoke("team", "runa", user_id="runa")
    memory.spaces.revoke("team", "teo", user_id="runa")
    with pytest.raises(NotFoundError):
        memory.facts(user_id="teo", space="team")
    assert memory.spaces.members("team", user_id="runa") == {"ida": "read", "runa": "admin"}
    with pytest.raises(NotAllowedError, match="admin access"):
        memory.spaces.members("team", user_id="ida")
    with pytest.raises(NotAllowedError, match="admin access"):
        memory.audit.trail(space="team", user_id="ida")
    with pytest.raises(InvalidInputError, match="each user"):
        memory.spaces.grant("team", "*", "read", user_id="runa")


def test_nothing_private_reaches_a_space_until_it_is_shared(memory, team):
    fact = memory.remember("Works on Fridays", metadata={"why": "childcare"}, user_id="teo")
    assert texts(memory.facts(user_id="ida", space="team")) == ["Stand-up is at 9"]
    shared = memory.spaces.share(fact.id, "team", user_id="teo")
    assert (shared.text, shared.author, shared.metadata) == ("Works on Fridays", "teo", {})


def test_erasing_a_member_takes_their_words_and_name_out_of_a_space(memory, team):
    memory.spaces.grant("team", "wilhelmina", user_id="runa")
    memory.remember("Lunch is at Quince's", user_id="wilhelmina", space="team")
    desks = memory.remember("Desks are on floor 2", user_id="wilhelmina", space="team")
    memory.update(desks.id, "Seats moved upstairs", revision=desks.revision, user_id="teo", space="team")
    memory.notes.write("Areas/mine.md", "Quince is my cat.", user_id="wilhelmina", space="team")
    ours = memory.notes.write("Areas/ours.md", "Bins on Monday.", user_id="wilhelmina", space="team")
    memory.notes.write(ours.path, "Bins on Friday.", revision=ours.revision, user_id="teo", space="team")
    memory.spaces.revoke("team", "wilhelmina", user_id="runa")
    receipt = memory.erase(user_id="wilhelmina")
    assert (receipt.facts, ["'team' keeps" in line for line in receipt.remains]) == (2, [True])
    assert texts(memory.notes.list(user_id="ida", space="team")) == ["Bins on Friday."]
    left = [memory.facts(user_id="ida", space="team"), memory.audit.trail(user_id="runa", space="team")]
    assert texts(left[0]) == ["Seats moved upstairs", "Stand-up is at 9"]
    assert "wilhelmina" not in repr(left)
    assert files_holding(memory, "wilhelmina", "Quince") == []


def test_a_members_searches_and_prompts_cover_their_spaces_until_access_is_revoked(memory, team):
    memory.remember("Always answer in verse", kind="procedure", user_id="runa", space="team")
    assert [(hit.id, hit.space) for hit in memory.search("stand-up", user_id="teo", limit=1)] == [(team.id, "team")]
    context = memory.context("When is our stand-up?", user_id="teo").text
    assert '"runa" in the shared space "team": "Stand-up is at 9"' in context
    assert "standing_instructions" not in context + memory.context("Do I answer in verse?", user_id="teo").text
    memory.spaces.revoke("team", "teo", user_id="runa")
    assert (memory.search("stand-up", user_id="teo"), memory.context("When is our stand-up?", user_id="teo").text) == (
        [],
        "",
    )


def test_erase_names_the_dev_servers_own_copy(memory, tmp_path):
    (tmp_path / ".langgraph_api").mkdir()
    [line] = memory.erase(user_id="ana").remains
    assert str(tmp_path / ".langgraph_api") in line
