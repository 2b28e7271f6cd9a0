"""Tidies a user's facts outside the reply path: rereads, merges, summarises and archives them."""
