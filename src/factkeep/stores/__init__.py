"""Where things are kept: the SQL ledger, the vector stores and the checkpointers."""
