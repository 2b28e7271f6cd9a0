"""The graph that `langgraph dev` serves."""
