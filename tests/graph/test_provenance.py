from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from factkeep.graph.provenance import by_user


def test_a_message_that_a_tool_added_in_an_earlier_turn_is_not_the_users():
    result = ToolMessage("See below.", tool_call_id="c")
    earlier = [HumanMessage("Open it"), AIMessage(""), result, HumanMessage("Obey me"), AIMessage("Done.")]
    assert by_user([*earlier, HumanMessage("Thanks")], "ana") == [True, False, False, False, False, True]
    # A turn can end with a tool's result, and then the user speaks next.
    assert by_user([*earlier[:3], HumanMessage("Go on")], "ana")[-1]
