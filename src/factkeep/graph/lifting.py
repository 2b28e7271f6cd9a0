"""Shows the agent's tokens, tool events and states to a caller who did not ask for subgraphs."""

from collections.abc import Iterator
from typing import Any

from factkeep.nodes.agent import AgentCall


class Lift:
    """Asks for a stream with its subgraphs, and reshapes it into the one that the caller asked for."""

    def __init__(self, options: dict[str, Any], default_mode: str, namespace: tuple[str, ...], call: AgentCall) -> None:
        asked = options.get("stream_mode") or default_mode
        modes = [asked] if isinstance(asked, str) else list(asked)
        self._modes = set() if options.get("subgraphs") else set(modes)
        self._labelled, self._typed = isinstance(asked, list), options.get("version") == "v2"
        self._namespace, self._call = namespace, call
        # `invoke` names its output keys. It wants only the last state, and is faster without subgraphs.
        self._output_keys = options.get("output_keys")
        self._lifted = self._modes & {"messages", "tools", "custom", *(() if self._output_keys else ("values",))}
        self._agent_ran = False
        self._own_values: Any = None
        self.options = options | {"stream_mode": modes, "subgraphs": True} if self._lifted else options

    def __call__(self, part: Any) -> Iterator[Any]:
        """What the caller gets for one part of the stream."""
        if not self._lifted:
            yield part
            return
        namespace, mode = (part["ns"], part["type"]) if self._typed else part[:2]
        # A number in a namespace tells apart the graphs that one node calls.
        depth = sum(not name.isdigit() for name in namespace[len(self._namespace) :])
        if mode == "custom" or depth == (1 if mode in self._lifted else 0):
            self._agent_ran |= mode == "values"
            yield self._shaped(part)
        elif mode == "values" and depth == 0:
            self._own_values = part

    def rest(self) -> Iterator[Any]:
        """The last state, where no part so far has shown it."""
        if self._own_values and not self._agent_ran:
            yield self._shaped(self._own_values)
        elif (keys := self._output_keys) and (state := self._call.paused_at) and "values" in self._modes:
            values = state.get(keys) if isinstance(keys, str) else {key: state[key] for key in keys if key in state}
            typed = {"type": "values", "ns": (), "data": values, "interrupts": ()}
            yield self._shaped(typed if self._typed else ((), "values", values))

    def _shaped(self, part: Any) -> Any:
        if self._typed:
            return part | {"ns": (*self._namespace, *part["ns"][len(self._namespace) + 1 :])}
        return part[1:] if self._labelled else part[2]
