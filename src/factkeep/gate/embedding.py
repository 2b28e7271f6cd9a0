"""Makes the vectors that go into the ledger. No model ever runs while an owner is locked."""

from collections.abc import Collection, Mapping, Sequence

from factkeep.domain.items import Item
from factkeep.models.embedder import Embedder
from factkeep.stores.ledger import Ledger


def vectors_of(embedder: Embedder, drafts: Sequence[Item], *, background: bool = False) -> Mapping[str, bytes]:
    """Packed vectors by visible text."""
    distinct = {text: draft for draft in drafts if (text := draft.visible)}
    return dict(zip(distinct, embedder.embed(list(distinct.values()), background=background), strict=True))


def embed_waiting(ledger: Ledger, embedder: Embedder, owner: str, keys: Collection[int]) -> None:
    """Gives vectors to items that were saved without. Raises if the embedder is away."""
    with ledger.read(owner) as reader:
        waiting = list(reader.items(keys).values())
    with ledger.write(owner, vectors_of(embedder, waiting, background=True), create=False) as transaction:
        transaction.attach_vectors(keys)
