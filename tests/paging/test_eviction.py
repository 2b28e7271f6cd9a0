from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.checkpoint.memory import InMemorySaver

from factkeep.paging.messages import messages_cost
from factkeep.paging.pager import Pager, transcript
from factkeep.stores.checkpointers.pages import Pages
from tests.paging.histories import assert_valid, calls, result

texts = st.builds(str.__mul__, st.sampled_from(["word ", "語", '{"a":1}']), st.sampled_from([1, 5, 40, 200, 1200]))
# A step of the agent's: the arguments of its calls, and each call's result, which may be missing.
steps = st.tuples(texts, st.lists(st.none() | texts, min_size=1, max_size=8))
turns = st.tuples(texts, st.lists(steps, max_size=3), st.none() | texts, st.booleans())


@settings(max_examples=30)
@given(st.lists(turns, min_size=1, max_size=6), st.sampled_from([300, 1200]), st.booleans())
def test_any_thread_stays_valid_and_within_its_room_and_loses_nothing(thread, room, saved):
    pages = Pages(InMemorySaver(), "t") if saved else None
    state, said, paging = [], [], {}

    def add(message):
        message.id = f"m{len(said)}"
        state.append(message)
        said.append(message)

    def call_model(question):
        nonlocal paging
        pager = Pager(list(state), pages, lambda old, evicted: "summary", readable=True)
        fit = pager.fit(state, paging, room)
        assert_valid(fit.shown)
        assert messages_cost(fit.shown) == fit.tokens <= room
        assert fit.shown[0].type == "system"
        assert question.id in {message.id for message in fit.shown}
        paging, spare = fit.paging, pager.removable_ids(fit.paging)
        state[:] = [message for message in state if message.id not in spare]
        # Once it has evicted, the next call has nothing more to evict.
        assert pager._replace(thread=state).fit(state, paging, room).paging == paging

    add(SystemMessage("Be brief."))
    for asked, some_steps, reply, stray in thread:
        add(question := HumanMessage(asked))
        call_model(question)
        for argument, results in some_steps:
            add(calls(*(f"c{n}" for n in range(len(results))), text=argument))
            for n, text in enumerate(results):
                if text:
                    add(result(f"c{n}", text))
            if stray:
                add(result("nobody"))
            call_model(question)
        if reply:
            add(AIMessage(reply))
    assert transcript(state, paging, pages) == said
