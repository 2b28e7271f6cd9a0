"""The steps of a turn: retrieve, agent, extract."""
