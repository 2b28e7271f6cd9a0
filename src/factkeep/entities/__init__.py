"""The entity graph. It is read off the facts, so it has no table and holds nothing that no fact rests on."""

from factkeep.entities.records import Edge, EntityGraph, Node, Profile

__all__ = ["Edge", "EntityGraph", "Node", "Profile"]
