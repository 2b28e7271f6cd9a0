"""`memory.as_retriever`: one user's memory as a LangChain retriever."""

from collections.abc import Callable

from langchain_core.callbacks import CallbackManagerForRetrieverRun
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import Field

from factkeep.domain.results import Hit


class MemoryRetriever(BaseRetriever):
    """The scope is bound into `search`, so neither a query nor a run's config can name another user."""

    search: Callable[[str], list[Hit]] = Field(repr=False)

    def _get_relevant_documents(self, query: str, *, run_manager: CallbackManagerForRetrieverRun) -> list[Document]:
        return [_document(hit) for hit in self.search(query)]


def _document(hit: Hit) -> Document:
    # Our keys come last, so that stored metadata cannot override them, for example to fake the author.
    metadata = {
        **hit.metadata,
        "kind": hit.kind,
        "score": hit.score,
        "author": hit.author,
        "at": hit.at.isoformat(),
        "valid_to": hit.valid_to and hit.valid_to.isoformat(),
        "thread_id": hit.thread_id,
        "source_ids": list(hit.source_ids),
        "space": hit.space,
    }
    return Document(hit.text, id=hit.id, metadata=metadata)
