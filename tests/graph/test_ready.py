import os
import subprocess
import sys

from tests.providers import Provider

SCRIPT = """
from pathlib import Path
import factkeep.graph
print(Path(".factkeep").exists())

from factkeep import FactkeepError
from factkeep.graph import graph
print(graph is factkeep.graph.graph)
print(graph.invoke({"messages": "Hi"}, {"configurable": {"thread_id": "t", "user_id": "ana"}})["messages"][-1].text)
try:
    graph.invoke({"messages": "Hi"}, {"configurable": {"thread_id": "u"}})
except FactkeepError as error:
    print(str(error).partition(",")[0])
"""


def test_the_ready_made_graph_is_built_on_first_use_from_the_settings_and_needs_a_user(tmp_path):
    (tmp_path / ".env").write_text("FACTKEEP_MODEL=openai:gpt-6-luna\nFACTKEEP_EXTRACTOR=verbatim\n")

    with Provider() as provider:
        output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=os.environ | provider.env, text=True)

    assert output.splitlines() == ["False", "True", "OK.", "This run names no user"]
