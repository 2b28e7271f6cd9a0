"""Times every feature through every interface, on each store, at a usual size and at ten times that.

    python -m benchmarks.interfaces [--interfaces library cli] [--stores chroma] [--features search turn]

A usual user has 500 messages and the facts in them, 100 stated facts, 20 notes in a vault, 20 passages, 10 changes
to review and a thread of 10 turns. An import brings 50 messages. Each of these is ten times as many in the second
column. The embedder is the default one (but `reindex` goes to a hash), the chat model answers at once, and
Postgres is a throwaway server with fsync on. Each command is a cold start. A turn under `langgraph dev` includes
that server's own polling of its queue. Only public calls are used, so PYTHONPATH can name another checkout.
"""
