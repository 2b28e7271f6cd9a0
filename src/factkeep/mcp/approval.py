"""Asks the user, past the client's model. The server sees no conversation, so a web page may be behind any call."""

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
# From this version on, a server answers with its question, and the client repeats the call with the reply.
_ASKS_BY_RETRY = "2026-07-28"


class UnapprovedError(Exception):
    """Stops a tool before it writes. Its text says what would change."""


def stop_to_ask(old: str, new: str) -> NoReturn:
    # `repr` shows the characters that a model reads and a person does not see.
    raise UnapprovedError("\n".join(f"{verb}: {text!r}" for verb, text in (("Remove", old), ("Add", new)) if text))


async def objection(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams, change: str
) -> Result | types.InputRequiredResult | None:
    """What to answer in place of making the change, or None if the user has agreed to it."""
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
