"""The chat model behind an extractor."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel


class Model:
    def __init__(self, model: str | BaseChatModel) -> None:
        self._model = model

    def ask(self, system: str, user: str) -> str:
        from langchain.chat_models import init_chat_model

        model = init_chat_model(self._model) if isinstance(self._model, str) else self._model
        return str(model.invoke([("system", system), ("user", user)], {"tags": ["nostream"]}).text)
