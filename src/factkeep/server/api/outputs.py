"""Response models for the records that hold named tuples, which pydantic alone would send as bare arrays."""

from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, create_model


@cache
def response_model_for(hint: Any) -> Any:
    """The type with a model in place of each named tuple, so that the JSON is that of the command line."""
    origin = get_origin(hint)
    if origin in (list, tuple, UnionType):
        return (Union if origin is UnionType else origin)[tuple(map(response_model_for, get_args(hint)))]
    is_named_tuple = hasattr(hint, "_fields")
    hints = get_type_hints(hint) if is_named_tuple or is_dataclass(hint) else {}
    fields = {name: response_model_for(field) for name, field in hints.items()}
    if fields == hints and not is_named_tuple:
        return hint
    return create_model(hint.__name__, __config__=ConfigDict(from_attributes=True), __doc__=hint.__doc__, **fields)
