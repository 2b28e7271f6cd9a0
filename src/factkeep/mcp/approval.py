"""Asks the user directly, through MCP elicitation, before a risky change.

The server cannot see the conversation, so any call might come from a prompt injection and not from the user.
"""

from typing import Any, NoReturn

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.types.version import is_version_at_least

from factkeep.tools.definition import Result

_DECLINED = Result("Nothing changed: the user said no.", failed=True)
_CANNOT_ASK = Result(
    "Nothing changed: this needs the user's approval, and this client cannot ask for it. remember_fact and "
    "correct_fact need none. Or tell the user to do it with `factkeep forget ID` or in `factkeep serve`; if their "
    "client confirms each call, they can add --trust-client to `factkeep mcp`, or ?trust-client to the URL.",
    failed=True,
)
_YES_OR_NO: dict[str, Any] = {"type": "object", "properties": {}}
_CAN_ASK = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))
# From this protocol version on, the server returns its question and the client repeats the call with the answer.
_ASKS_BY_RETRY = "2026-07-28"


class ApprovalRequiredError(Exception):
    """Stops a tool before it writes. Its text says what would change."""


def require_approval(old: str, new: str) -> NoReturn:
    # `repr` reveals invisible characters, which a model reads but a person would not see.
    raise ApprovalRequiredError(
        "\n".join(f"{verb}: {text!r}" for verb, text in (("Remove", old), ("Add", new)) if text)
    )


async def ask_approval(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams, change: str
) -> Result | types.InputRequiredResult | None:
    """Asks the user about a change. Returns None if they agreed, and otherwise the result to send instead."""
    session, question = context.session, f"Let {params.name} change your memory?\n{change}"
    if not session.check_client_capability(_CAN_ASK):
        return _CANNOT_ASK
    if is_version_at_least(context.protocol_version, _ASKS_BY_RETRY):
        if (reply := (params.input_responses or {}).get("approval")) is None:
            form = types.ElicitRequestFormParams(message=question, requested_schema=_YES_OR_NO)
            return types.InputRequiredResult(input_requests={"approval": types.ElicitRequest(params=form)})
    elif session.can_send_request:
        reply = await session.elicit_form(question, _YES_OR_NO, context.request_id)
    else:
        return _CANNOT_ASK
    return None if isinstance(reply, types.ElicitResult) and reply.action == "accept" else _DECLINED
