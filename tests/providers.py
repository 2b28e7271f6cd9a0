"""A loopback stand-in for OpenAI's Chat Completions, Responses and Embeddings APIs, and Anthropic's Messages API.

It refuses, with a 400, what each API's documentation says that it refuses, and answers from a script:

    with Provider() as provider:
        provider.script(RATE_LIMIT, Call("lookup", {"city": "Graz"}), "It is sunny.")
        model = provider.model("anthropic", max_retries=1)

Models think whenever the real ones would, and their thinking is signed and checked as the real APIs check it.
A request that broke a rule also fails the `with` block, in case the code under test swallowed the error.
"""

import json
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self, TypeAlias
from uuid import uuid4

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel

from factkeep.testing import HashEmbeddings

Json: TypeAlias = dict[str, Any]

APIS = ("openai", "openai-chat", "anthropic")
"""With tools, "openai" goes through the Responses API. "openai-chat" keeps to Chat Completions, as gateways do."""
OPENAI_MODEL = "gpt-6-luna"
CLAUDE_MODEL = "claude-sonnet-5-6"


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
    retry_after: float = 0.001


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
        self.embedded: list[list[str]] = []
        self.embedding_fault: Failure | Silence | None = None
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
        """The real client for one of `APIS`. It does not retry unless `max_retries` says so."""
        options = {"api_key": "test", "max_retries": 0, "timeout": 30, **options}
        if api == "anthropic":
            from langchain_anthropic import ChatAnthropic

            return ChatAnthropic(**{"model": CLAUDE_MODEL, "base_url": self.url, **options})
        from langchain_openai import ChatOpenAI

        if api == "openai-chat":
            options["use_responses_api"] = False
        return ChatOpenAI(**{"model": OPENAI_MODEL, "base_url": f"{self.url}/v1", **options})

    def embeddings(self) -> Embeddings:
        """OpenAI's client as `init_embeddings` sets it up: it has no time-out, and sleeps through `Retry-After`."""
        from langchain_openai import OpenAIEmbeddings

        return OpenAIEmbeddings(api_key="test", base_url=f"{self.url}/v1", check_embedding_ctx_length=False)

    def _respond(self, http: BaseHTTPRequestHandler) -> None:
        request = json.loads(http.rfile.read(int(http.headers["content-length"])))
        path = http.path.partition("?")[0]
        if path == "/v1/embeddings":
            return self._embed(http, request)
        api = {"/v1/chat/completions": _OpenAI, "/v1/responses": _Responses, "/v1/messages": _Anthropic}[path]
        with self._lock:
            self.requests.append(request)
            if problems := list(api.problems(request)):
                self.violations += problems
                answer: Any = Failure(400, problems[0])
            else:
                answer = self._answers.pop(0) if len(self._answers) > 1 else self._answers[0]
        answer = answer(request) if callable(answer) else answer
        if isinstance(answer, Failure | Silence):
            return self._fail(http, answer)
        reply = _reply(answer, api.tool_names(request), api.forces_tool(request))
        self.violations += [
            f"The script calls {name}, which the request does not offer."
            for name, _ in reply.calls
            if name not in api.tool_names(request)
        ]
        if request.get("stream"):
            return _send(http, 200, "".join(api.events(request, reply)), "text/event-stream")
        return _send(http, 200, json.dumps(api.body(request, reply)))

    def _embed(self, http: BaseHTTPRequestHandler, request: Json) -> None:
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        self.embedded.append(texts)
        if self.embedding_fault:
            return self._fail(http, self.embedding_fault)
        data = [{"index": i, "embedding": row} for i, row in enumerate(HashEmbeddings().embed_documents(texts))]
        return _send(http, 200, json.dumps({"object": "list", "model": request["model"], "data": data}))

    def _fail(self, http: BaseHTTPRequestHandler, fault: Failure | Silence) -> None:
        if isinstance(fault, Silence):
            self._closing.wait()
            return
        kind = {400: "invalid_request_error", 429: "rate_limit_error"}.get(fault.status, "api_error")
        body = {"type": "error", "error": {"type": kind, "message": fault.message}}
        _send(http, fault.status, json.dumps(body), retry_after=fault.retry_after)


def messages_of(request: Json) -> list[Json]:
    """The conversation in a request to any of the APIs."""
    return request.get("messages") or request["input"]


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


def _send(
    http: BaseHTTPRequestHandler, status: int, body: str, kind: str = "application/json", retry_after: float = 0
) -> None:
    http.send_response(status)
    http.send_header("content-type", kind)
    http.send_header("content-length", str(len(body.encode())))
    http.send_header("retry-after", str(retry_after))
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
        if request["model"].startswith(("gpt-5", "gpt-6")) and "max_tokens" in request:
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


class _Responses:
    @staticmethod
    def tool_names(request: Json) -> list[str]:
        return [tool["name"] for tool in request.get("tools", [])]

    forces_tool = staticmethod(_OpenAI.forces_tool)

    @classmethod
    def problems(cls, request: Json) -> Iterator[str]:
        items = request["input"]
        yield from _bad_names(cls.tool_names(request))
        calls, outputs = (
            [item["call_id"] for item in items if item.get("type") == kind]
            for kind in ("function_call", "function_call_output")
        )
        if sorted(calls) != sorted(outputs):
            yield f"Each function call needs one output: {calls} got {outputs}."
        # The items of one response share the start of their ids.
        responses = [(item.get("id") or "").partition("_")[2][:16] for item in items]
        reasoned = {of for item, of in zip(items, responses, strict=True) if item.get("type") == "reasoning"}
        for item, of, following in zip(items, responses, [*responses[1:], None], strict=True):
            if item.get("type") == "reasoning" and following != of:
                yield "An item of type 'reasoning' was provided without its required following item."
            if of and of not in reasoned:
                yield f"Item {item['id']} was provided without its required 'reasoning' item."
        for tool in request.get("tools", []):
            yield from _OpenAI._schema_problems(tool.get("parameters", {"type": "object"}), tool.get("strict"))
        if schema := (output := request.get("text", {}).get("format", {})).get("schema"):
            yield from _OpenAI._schema_problems(schema, output.get("strict"))

    @classmethod
    def body(cls, request: Json, reply: _Reply) -> Json:
        of, (read, written) = uuid4().hex[:16], _usage(request, reply)
        output: list[Json] = [{"type": "reasoning", "id": f"rs_{of}", "summary": []}]
        if not reply.calls:
            text = {"type": "output_text", "text": reply.text, "annotations": []}
            part = {"type": "refusal", "refusal": reply.text or "No."} if reply.ending == "refusal" else text
            output.append({"type": "message", "id": f"msg_{of}", "role": "assistant", "content": [part]})
        for number, (name, arguments) in enumerate(reply.calls):
            ids = {"id": f"fc_{of}{number}", "call_id": f"call_{of}{number}"}
            output.append({"type": "function_call", "name": name, "arguments": arguments, **ids})
        cut = reply.ending == "length"
        return {
            "id": f"resp_{of}",
            "object": "response",
            "created_at": 1,
            "model": request["model"],
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": read,
                "output_tokens": written,
                "total_tokens": read + written,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    @classmethod
    def events(cls, request: Json, reply: _Reply) -> Iterator[str]:
        response = cls.body(request, reply)
        yield _event("response.created", response=response | {"output": [], "status": "in_progress"})
        for index, item in enumerate(response["output"]):
            where = {"output_index": index, "item_id": item["id"]}
            empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
            yield _event("response.output_item.added", item=item | empty, **where)
            if item["type"] == "message":
                for token in _tokens(reply.text):
                    yield _event("response.output_text.delta", delta=token, content_index=0, **where)
                yield _event("response.output_text.done", text=reply.text, content_index=0, **where)
            elif item["type"] == "function_call":
                yield _event("response.function_call_arguments.delta", delta=item["arguments"], **where)
            yield _event("response.output_item.done", item=item, **where)
        yield _event(f"response.{response['status']}", response=response)


def _event(kind: str, **data: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _cache_markers(value: Any) -> Iterator[Json]:
    if isinstance(value, dict):
        yield from (marker for inner in value.values() for marker in _cache_markers(inner))
        yield from filter(None, [value.get("cache_control")])
    elif isinstance(value, list):
        yield from (marker for inner in value for marker in _cache_markers(inner))


def _unmarked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmarked(inner) for key, inner in value.items() if key != "cache_control"}
    return list(map(_unmarked, value)) if isinstance(value, list) else value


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
        yield from cls._thinking_problems(request)
        if cls.forces_tool(request) and (not tools or cls._thinks(request)):
            yield "A tool can be forced only when there are tools and thinking is off."
        in_order = {key: request.get(key) for key in ("tools", "system", "messages", "cache_control")}
        lives = [marker.get("ttl", "5m") for marker in _cache_markers(in_order)]
        if len(lives) > 4:
            yield "A maximum of 4 blocks with cache_control may be provided."
        if lives != sorted(lives):
            yield "A ttl='1h' cache_control block must not come after a ttl='5m' cache_control block."
        for schema in (tool["input_schema"] for tool in tools if "input_schema" in tool):
            if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
                yield "input_schema must be of type 'object', with no oneOf, allOf or anyOf at the top level."
        strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
        if output := request.get("output_config", {}).get("format"):
            strict.append(output["schema"])
        yield from cls._strict_problems([schema for root in strict for schema in _subschemas(root)])

    @staticmethod
    def _thinks(request: Json) -> bool:
        default = "adaptive" if request["model"] == CLAUDE_MODEL else "disabled"
        return request.get("thinking", {}).get("type", default) != "disabled"

    @staticmethod
    def _signatures(request: Json) -> Iterator[tuple[Json | None, str]]:
        """Each thinking block that is sent, and last None for a new one, with the signature that it must have.

        A signature binds the system prompt, the tools and all earlier messages, and the thinking block before it.
        """
        start = [_blocks(request.get("system")), sorted(request.get("tools", []), key=lambda tool: tool["name"])]
        digest, previous = sha256(json.dumps(_unmarked(start), sort_keys=True).encode()), ""
        for message in request["messages"]:
            for block in _blocks(message["content"]):
                if block["type"] == "thinking":
                    yield block, f"{digest.hexdigest()[:16]}.{previous}"
                    previous = block["signature"].partition(".")[0]
                else:
                    inner = {"content": _blocks(block["content"])} if "content" in block else {}
                    digest.update(json.dumps([message["role"], _unmarked(block | inner)], sort_keys=True).encode())
        yield None, f"{digest.hexdigest()[:16]}.{previous}"

    @classmethod
    def _thinking_problems(cls, request: Json) -> Iterator[str]:
        for block, signature in cls._signatures(request):
            # Leading blocks may be left out, so the first that is sent may have followed another.
            if block and not block["signature"].startswith(signature):
                yield "Invalid `signature` in `thinking` block. The block is bound to a different conversation."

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
            blocks = _blocks(content)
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
        if cls._thinks(request):
            *_, (_, signature) = cls._signatures(request)
            content.insert(0, {"type": "thinking", "thinking": "Let me think.", "signature": signature})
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
        message = cls.body(request, reply)
        yield _event("message_start", message=message | {"content": [], "stop_reason": None})
        arguments = (arguments for _, arguments in reply.calls)
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                empty, deltas = {"text": ""}, [{"type": "text_delta", "text": t} for t in _tokens(reply.text)]
            elif block["type"] == "thinking":
                empty = {"thinking": "", "signature": ""}
                deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
            else:
                pieces = _tokens(next(arguments))
                empty, deltas = (
                    {"input": {}},
                    [{"type": "input_json_delta", "partial_json": t} for t in pieces],
                )
            yield _event("content_block_start", index=index, content_block=block | empty)
            yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
            yield _event("content_block_stop", index=index)
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield _event("message_delta", delta=ending, usage=message["usage"])
        yield _event("message_stop")
