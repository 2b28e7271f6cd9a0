"""A loopback stand-in for OpenAI's Chat Completions API and Anthropic's Messages API.

It refuses, with a 400, what each API's documentation says that it refuses, and answers from a script:

    with Provider() as provider:
        provider.script(RATE_LIMIT, Call("lookup", {"city": "Graz"}), "It is sunny.")
        model = provider.model("anthropic", max_retries=1)

A request that broke a rule also fails the `with` block, in case the code under test swallowed the error.
"""

import json
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self, TypeAlias
from uuid import uuid4

from langchain_core.language_models import BaseChatModel

Json: TypeAlias = dict[str, Any]

APIS = ("openai", "anthropic")


@dataclass(frozen=True)
class Call:
    """A call to a tool that the request offers."""

    name: str
    arguments: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Data:
    """Structured output, in the form that the request asks for: a call to its forced tool, else JSON text."""

    value: Any


@dataclass(frozen=True)
class Refusal:
    text: str = "I can't help with that."


@dataclass(frozen=True)
class CutOff:
    """The first half of an answer, stopped by the token limit."""

    answer: str | Call | Data


@dataclass(frozen=True)
class Failure:
    status: int
    message: str = "Try again later."


@dataclass(frozen=True)
class Silence:
    """No response, until the client gives up."""


RATE_LIMIT = Failure(429, "Rate limit reached.")
TIME_OUT = Silence()

Answer: TypeAlias = str | Call | list[Call] | Data | Refusal | CutOff | Failure | Silence


class Provider:
    """Gives its answers in order and then repeats the last. An answer may be a function of the request."""

    def __init__(self) -> None:
        self.requests: list[Json] = []
        self.violations: list[str] = []
        self._answers: list[Answer | Callable[[Json], Answer]] = ["OK."]
        self._lock = threading.Lock()
        self._closing = threading.Event()
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                respond(self)

            def log_message(self, *_: Any) -> None: ...

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        assert not self.violations, self.violations

    def script(self, *answers: Answer | Callable[[Json], Answer]) -> None:
        with self._lock:
            self._answers = list(answers)

    @property
    def env(self) -> dict[str, str]:
        """Variables that point clients here, for a model named by a string or run in another process."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "test",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "test",
        }

    def model(self, api: str, **options: Any) -> BaseChatModel:
        """The real client for "openai" or "anthropic". It does not retry unless `max_retries` says so."""
        options = {"api_key": "test", "max_retries": 0, "timeout": 30, **options}
        if api == "openai":
            from langchain_openai import ChatOpenAI

            return ChatOpenAI(**{"model": "gpt-5-mini", "base_url": f"{self.url}/v1", **options})
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(**{"model": "claude-sonnet-4-5", "base_url": self.url, **options})

    def _respond(self, http: BaseHTTPRequestHandler) -> None:
        request = json.loads(http.rfile.read(int(http.headers["content-length"])))
        api = {"/v1/chat/completions": _OpenAI, "/v1/messages": _Anthropic}[http.path.partition("?")[0]]
        with self._lock:
            self.requests.append(request)
            if problems := list(api.problems(request)):
                self.violations += problems
                answer: Any = Failure(400, problems[0])
            else:
                answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Silence):
            self._closing.wait()
        elif isinstance(answer, Failure):
            kind = {400: "invalid_request_error", 429: "rate_limit_error"}.get(answer.status, "api_error")
            _send(
                http,
                answer.status,
                json.dumps({"type": "error", "error": {"type": kind, "message": answer.message}}),
            )
        else:
            reply = _reply(answer, api.tool_names(request), api.forces_tool(request))
            self.violations += [
                f"The script calls {name}, which the request does not offer."
                for name, _ in reply.calls
                if name not in api.tool_names(request)
            ]
            if request.get("stream"):
                _send(http, 200, "".join(api.events(request, reply)), "text/event-stream")
            else:
                _send(http, 200, json.dumps(api.body(request, reply)))


@dataclass(frozen=True)
class _Reply:
    text: str = ""
    calls: list[tuple[str, str]] = field(default_factory=list)
    """Each tool's name, and its arguments as JSON."""
    ending: str = "complete"


def _reply(answer: Answer, tools: list[str], forced: bool) -> _Reply:
    match answer:
        case str():
            return _Reply(answer)
        case Call():
            return _reply([answer], tools, forced)
        case list():
            return _Reply(calls=[(call.name, json.dumps(call.arguments)) for call in answer], ending="tools")
        case Data(value):
            return _reply(Call(tools[-1], value) if forced else json.dumps(value), tools, forced)
        case Refusal(text):
            return _Reply(text, ending="refusal")
        case CutOff(whole):
            full = _reply(whole, tools, forced)
            calls = [(name, arguments[: len(arguments) // 2]) for name, arguments in full.calls]
            return _Reply(full.text[: len(full.text) // 2], calls, "length")
    raise TypeError(f"Not an answer: {answer!r}")


def _send(http: BaseHTTPRequestHandler, status: int, body: str, kind: str = "application/json") -> None:
    http.send_response(status)
    http.send_header("content-type", kind)
    http.send_header("content-length", str(len(body.encode())))
    http.send_header("retry-after-ms", "1")
    http.end_headers()
    http.wfile.write(body.encode())


def _tokens(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _usage(request: Json, reply: _Reply) -> tuple[int, int]:
    return len(json.dumps(request)) // 4, 1 + len(reply.text + "".join(a for _, a in reply.calls)) // 4


def _subschemas(schema: Json) -> Iterator[Json]:
    yield schema
    children = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
    for keyword in ("properties", "$defs", "definitions"):
        children += schema.get(keyword, {}).values()
    for child in (*children, schema.get("items")):
        if isinstance(child, dict):
            yield from _subschemas(child)


def _is(schema: Json, kind: str) -> bool:
    declared = schema.get("type")
    return kind in declared if isinstance(declared, list) else kind == declared


def _bad_names(names: list[str]) -> Iterator[str]:
    yield from (f"Invalid name {name!r}." for name in names if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name))


class _OpenAI:
    FINISH = {"complete": "stop", "refusal": "stop", "tools": "tool_calls", "length": "length"}  # noqa: RUF012
    NOT_STRICT = frozenset(
        {
            "allOf",
            "oneOf",
            "not",
            "if",
            "then",
            "else",
            "dependentRequired",
            "dependentSchemas",
            "uniqueItems",
        }
        | {"patternProperties", "propertyNames", "minProperties", "maxProperties", "contains"}
    )

    @staticmethod
    def tool_names(request: Json) -> list[str]:
        return [tool["function"]["name"] for tool in request.get("tools", [])]

    @staticmethod
    def forces_tool(request: Json) -> bool:
        return request.get("tool_choice") not in (None, "auto", "none")

    @classmethod
    def problems(cls, request: Json) -> Iterator[str]:
        yield from cls._message_problems(request["messages"])
        yield from _bad_names(cls.tool_names(request))
        if not request.get("tools") and request.keys() & {"tool_choice", "parallel_tool_calls"}:
            yield "'tool_choice' and 'parallel_tool_calls' are only allowed when 'tools' are specified."
        if request["model"].startswith(("gpt-5", "o3", "o4")) and "max_tokens" in request:
            yield "'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        for function in (tool["function"] for tool in request.get("tools", [])):
            yield from cls._schema_problems(function.get("parameters", {"type": "object"}), function.get("strict"))
        output = request.get("response_format") or {}
        if named := output.get("json_schema"):
            yield from _bad_names([named.get("name", "")])
            yield from cls._schema_problems(named["schema"], named.get("strict"))
        if output.get("type") == "json_object" and "json" not in json.dumps(request["messages"]).lower():
            yield "'messages' must contain the word 'json' to use 'response_format' of type 'json_object'."

    @staticmethod
    def _message_problems(messages: list[Json]) -> Iterator[str]:
        if not messages:
            yield "'messages' must not be empty."
        unanswered: set[str] = set()
        for message in messages:
            role, content = message["role"], message.get("content")
            if role not in ("system", "developer", "user", "assistant", "tool"):
                yield f"Invalid role {role!r}."
            if role == "tool" and message.get("tool_call_id") not in unanswered:
                yield "A message with role 'tool' must answer a preceding message with 'tool_calls'."
            if role != "tool" and unanswered:
                break
            unanswered.discard(message.get("tool_call_id"))
            unanswered |= {call["id"] for call in message.get("tool_calls", [])}
            if content == [] or message.get("tool_calls") == []:
                yield "'content' and 'tool_calls' must not be empty arrays."
            if content is None and not (message.get("tool_calls") or message.get("refusal")):
                yield "'content' is required unless there are 'tool_calls'."
            if "name" in message and not re.fullmatch(r"[^\s<|\\/>]+", message["name"]):
                yield f"Invalid message name {message['name']!r}."
            kinds = {"user": {"image_url", "input_audio", "file"}, "assistant": {"refusal"}}.get(role, set())
            for part in content if isinstance(content, list) else []:
                if not isinstance(part, dict) or part.get("type") not in kinds | {"text"}:
                    yield f"Invalid content part for role {role!r}: {part!r}."
        if unanswered:
            yield f"An assistant message with 'tool_calls' needs a tool message for {unanswered}."

    @classmethod
    def _schema_problems(cls, root: Json, strict: bool | None) -> Iterator[str]:
        if root.get("type") != "object" or "anyOf" in root:
            yield "The root of a schema must be of type 'object'."
        for schema in _subschemas(root):
            if _is(schema, "array") and "items" not in schema:
                yield "An array schema is missing 'items'."
            if not strict:
                continue
            if not schema.keys() & {"type", "anyOf", "$ref"}:
                yield f"A strict schema must have a 'type': {schema}."
            if banned := schema.keys() & cls.NOT_STRICT:
                yield f"{banned} is not permitted in a strict schema."
            if "$ref" in schema and len(schema) > 1:
                yield "$ref cannot have other keywords."
            if _is(schema, "object") and schema.get("additionalProperties") is not False:
                yield "'additionalProperties' is required to be supplied and to be false."
            if _is(schema, "object") and set(schema.get("required", [])) != set(schema.get("properties", {})):
                yield "'required' must list every key in 'properties'."

    @classmethod
    def body(cls, request: Json, reply: _Reply) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        message["refusal" if reply.ending == "refusal" else "content"] = None if reply.calls else reply.text
        if reply.calls:
            message["tool_calls"] = [cls._call(name, arguments) for name, arguments in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": cls.FINISH[reply.ending]}
        return cls._envelope(request, "chat.completion") | {
            "choices": [choice],
            "usage": cls._usage(request, reply),
        }

    @classmethod
    def events(cls, request: Json, reply: _Reply) -> Iterator[str]:
        key = "refusal" if reply.ending == "refusal" else "content"
        deltas: list[Json] = [
            {"role": "assistant", key: ""},
            *({key: token} for token in _tokens(reply.text)),
        ]
        for index, (name, arguments) in enumerate(reply.calls):
            deltas.append({"tool_calls": [{"index": index, **cls._call(name, "")}]})
            deltas += [{"tool_calls": [{"index": index, "function": {"arguments": t}}]} for t in _tokens(arguments)]
        chunks: list[Json] = [{"choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": cls.FINISH[reply.ending]}]})
        if request.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": cls._usage(request, reply)})
        envelope = cls._envelope(request, "chat.completion.chunk")
        yield from (f"data: {json.dumps(envelope | chunk)}\n\n" for chunk in chunks)
        yield "data: [DONE]\n\n"

    @staticmethod
    def _envelope(request: Json, kind: str) -> Json:
        return {"id": f"chatcmpl-{uuid4().hex}", "object": kind, "created": 1, "model": request["model"]}

    @staticmethod
    def _call(name: str, arguments: str) -> Json:
        function = {"name": name, "arguments": arguments}
        return {"id": f"call_{uuid4().hex[:24]}", "type": "function", "function": function}

    @staticmethod
    def _usage(request: Json, reply: _Reply) -> Json:
        read, written = _usage(request, reply)
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


class _Anthropic:
    STOP = {"complete": "end_turn", "refusal": "refusal", "tools": "tool_use", "length": "max_tokens"}  # noqa: RUF012
    NOT_STRICT = frozenset(
        {"oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
        | {"minLength", "maxLength", "maxItems", "uniqueItems"}
    )

    @staticmethod
    def tool_names(request: Json) -> list[str]:
        return [tool["name"] for tool in request.get("tools", [])]

    @staticmethod
    def forces_tool(request: Json) -> bool:
        return request.get("tool_choice", {}).get("type") in ("any", "tool")

    @classmethod
    def problems(cls, request: Json) -> Iterator[str]:
        tools, names = request.get("tools", []), cls.tool_names(request)
        if "max_tokens" not in request:
            yield "max_tokens: Field required."
        yield from cls._message_problems(request["messages"])
        yield from _bad_names(names)
        if len(set(names)) < len(names):
            yield "Tool names must be unique."
        if cls.forces_tool(request) and (not tools or request.get("thinking", {}).get("type") == "enabled"):
            yield "A tool can be forced only when there are tools and thinking is off."
        if json.dumps(request).count('"cache_control":') > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        for schema in (tool["input_schema"] for tool in tools if "input_schema" in tool):
            if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
                yield "input_schema must be of type 'object', with no oneOf, allOf or anyOf at the top level."
        strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
        if output := request.get("output_config", {}).get("format"):
            strict.append(output["schema"])
        yield from cls._strict_problems([schema for root in strict for schema in _subschemas(root)])

    @staticmethod
    def _message_problems(messages: list[Json]) -> Iterator[str]:
        if not messages:
            yield "At least one message is required."
        turns: list[tuple[str, list[Json]]] = []
        for number, message in enumerate(messages, 1):
            role, content = message["role"], message["content"]
            if role not in ("user", "assistant"):
                yield f"Unexpected role {role!r}. Use the top-level system parameter."
            if not content and (role == "user" or number < len(messages)):
                yield "All messages but a final assistant message must have non-empty content."
            blocks = [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []
            if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
                yield "Text content blocks must contain non-whitespace text."
            # The API joins consecutive messages of one role into a turn.
            earlier = turns.pop()[1] if turns and turns[-1][0] == role else []
            turns.append((role, earlier + blocks))
        called: list[str] = []
        for _, blocks in [*turns, ("user", [])]:
            results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
            if sorted(results) != sorted(called):
                yield f"Each tool_use needs one tool_result in the next message: {called} got {results}."
            if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
                yield "tool_result blocks must come first in their message."
            called = [block["id"] for block in blocks if block["type"] == "tool_use"]
            yield from _bad_names(called)

    @classmethod
    def _strict_problems(cls, schemas: list[Json]) -> Iterator[str]:
        optional = unions = 0
        for schema in schemas:
            if banned := schema.keys() & cls.NOT_STRICT:
                yield f"{banned} is not supported in structured output."
            if schema.get("minItems", 0) > 1:
                yield "minItems must be 0 or 1."
            if "anyOf" in schema and schema.keys() & {"type", "properties"}:
                yield "anyOf cannot stand beside type or properties."
            if _is(schema, "object") and schema.get("additionalProperties") is not False:
                yield "additionalProperties must be false for objects."
            properties = schema.get("properties", {})
            optional += len(properties.keys() - set(schema.get("required", [])))
            unions += sum("anyOf" in p or isinstance(p.get("type"), list) for p in properties.values())
        if optional > 24 or unions > 16:
            yield "Strict schemas may have at most 24 optional parameters and 16 with union types."

    @classmethod
    def body(cls, request: Json, reply: _Reply) -> Json:
        content: list[Json] = [{"type": "text", "text": reply.text}] if reply.text else []
        for name, arguments in reply.calls:
            given = {} if reply.ending == "length" else json.loads(arguments)
            content.append({"type": "tool_use", "id": f"toolu_{uuid4().hex[:24]}", "name": name, "input": given})
        return {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": content,
            "stop_reason": cls.STOP[reply.ending],
            "stop_sequence": None,
            "usage": dict(zip(("input_tokens", "output_tokens"), _usage(request, reply), strict=True)),
        }

    @classmethod
    def events(cls, request: Json, reply: _Reply) -> Iterator[str]:
        def event(kind: str, **data: Any) -> str:
            return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"

        message = cls.body(request, reply)
        yield event("message_start", message=message | {"content": [], "stop_reason": None})
        arguments = (arguments for _, arguments in reply.calls)
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": t} for t in _tokens(reply.text)]
            else:
                pieces = _tokens(next(arguments))
                empty, deltas = (
                    {"input": {}},
                    [{"type": "input_json_delta", "partial_json": t} for t in pieces],
                )
            yield event("content_block_start", index=index, content_block=block | empty)
            yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield event("content_block_stop", index=index)
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield event("message_delta", delta=ending, usage=message["usage"])
        yield event("message_stop")
