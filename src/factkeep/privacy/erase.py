"""Erasing a user, or a thread's transcript, in every place that holds any of it."""

import logging
from collections.abc import Iterable
from dataclasses import replace

from factkeep.domain.errors import NotFoundError, StorageError
from factkeep.domain.items import Item, Message, Version
from factkeep.domain.results import Receipt
from factkeep.domain.scope import GENERAL, Scope
from factkeep.facts import consent
from factkeep.facts.forgotten_words import stop_watching
from factkeep.notes.vault.attach import erase_folder
from factkeep.notes.vault.sync import VaultSync
from factkeep.notes.writes import purge_notes
from factkeep.privacy import forget
from factkeep.privacy.forget import Forgetter, withdraw
from factkeep.settings import project_root
from factkeep.stores.ledger import Ledger, accounts, notes
from factkeep.stores.ledger.documents import Documents
from factkeep.stores.sqlite_files import leftover_file_warnings
from factkeep.stores.storage import Storage
from factkeep.stores.threads import ThreadRegistry

logger = logging.getLogger("factkeep")

ERASED_USER = "an erased user"


class Eraser:
    def __init__(self, storage: Storage, threads: ThreadRegistry, vaults: VaultSync, forgetter: Forgetter) -> None:
        self._storage = storage
        self._threads = threads
        self._vaults = vaults
        self._forgetter = forgetter

    def delete_thread(self, scope: Scope, thread_id: str) -> None:
        """Deletes a thread. One with no recorded owner is the user's, unless its checkpoints name someone else."""
        owner = self._threads.owner_of(thread_id)
        if ({owner} if owner else self._threads.users_in_checkpoints(thread_id)) - {scope.user_id}:
            raise NotFoundError("thread", thread_id)
        if owner or self._threads.is_saved(thread_id):
            self._threads.delete([thread_id])
        with self._storage.writing(scope) as tx:
            stop_watching(tx, [thread_id])

    def erase(self, scope: Scope) -> Receipt:
        # The user's own rows are the only record of their threads and spaces. They go last, so that an interrupted
        # erase can be run again.
        ledger, settings = self._storage.ledger, self._storage.settings
        with ledger.read(scope.user_id) as reader:
            spaces = [grant.space for grant in reader.grants(scope.user_id)]
            mentioned = _threads_of(reader.items_in(scope.place))
        deleted, out_of_reach = self._erase_threads(scope, mentioned)

        if scope.place == GENERAL:
            receipts = [_leave_space(ledger, replace(scope, space=space)) for space in spaces]
            remains = [*erase_folder(self._vaults, scope.owner, settings.data_dir), *leftover_file_warnings(settings)]
            remains += [*_store_items_naming(ledger, scope.user_id), *_dev_server_copy()]
            receipts.append(accounts.erase(ledger, scope.user_id))
            # Someone who has limited memory and then has their data erased is not asking for memory to start again.
            if not consent.is_automatic(reader.owner):
                with ledger.write(scope.user_id) as tx:
                    tx.set_consent(reader.owner.consent)
        else:
            with self._forgetter.removing(scope, "erase") as (tx, remains):
                receipts = [withdraw(tx, tx.items_in(scope.place))]

        self._storage.drop_cached(scope.user_id, reader.owner.key)
        ledger.db.scrub(thorough=True)
        return Receipt(
            facts=sum(receipt.facts for receipt in receipts),
            messages=sum(receipt.messages for receipt in receipts),
            threads=len(deleted),
            thread_ids=tuple(sorted(out_of_reach)),
            purge_pending=self._purge_vectors(),
            remains=(*remains, *(line for receipt in receipts for line in receipt.remains)),
        )

    def _erase_threads(self, scope: Scope, mentioned: set[str]) -> tuple[set[str], set[str]]:
        """Returns the ids of the threads that were deleted, and of those that may still exist out of our reach."""
        threads = self._threads
        claimed = set(threads.owned_by(scope.user_id))
        # A caller can pass any thread id to `add`, so an unowned thread is deleted only if its checkpoints name the
        # user.
        unclaimed = (id for id in mentioned - claimed if threads.is_saved(id) and not threads.owner_of(id))
        users = {id: threads.users_in_checkpoints(id) for id in unclaimed}
        to_delete = claimed if scope.place == GENERAL else claimed & mentioned
        to_delete |= {id for id, found in users.items() if found == {scope.user_id}}
        deleted = set(filter(threads.is_saved, to_delete))
        threads.delete(to_delete)
        return deleted, (to_delete - deleted) | {id for id, found in users.items() if not found}

    def _purge_vectors(self) -> bool:
        """Clears the erased vectors out of the store, and returns whether that is still pending."""
        try:
            self._storage.indexer.compact()
        except StorageError as error:
            logger.warning("The erased vectors leave the store when it is back: %s", error)
            return True
        return False


def _threads_of(items: Iterable[Item]) -> set[str]:
    """The threads that the items came from. A fact can outlive its messages, so its citations count too."""
    mentioned: set[str | None] = set()
    for item in items:
        if isinstance(item, Version):
            mentioned.update(citation.thread_id for citation in item.citations)
        elif item.origin not in ("note", "document"):
            mentioned.add(item.thread_id)
    return {id for id in mentioned if id}


def _store_items_naming(ledger: Ledger, user_id: str) -> list[str]:
    """Points out the store items that the app put under the user's id outside any run.

    They are not deleted, since only the app knows that the label means this user: one whose id is "settings" must not
    erase everyone's settings.
    """
    # A label cannot hold a dot, so apps encode or replace the dots of an e-mail address.
    labels = {user_id, *(user_id.replace(".", dot) for dot in ("%2E", "%2e", "_", "-", ""))}
    count = sum(not labels.isdisjoint(address) for address in Documents(ledger).unowned_addresses())
    # The namespaces are not named, since the user may see the receipt and their other labels may be other users' ids.
    kept = f"The LangGraph store keeps {count:,} of the app's own items under this user's id. Delete any of theirs."
    return [kept] if count else []


def _leave_space(ledger: Ledger, scope: Scope) -> Receipt:
    """Removes from a space what the user alone wrote, and takes their name off what others also wrote in."""
    user_id = scope.user_id
    with ledger.write(scope.owner, create=False) as tx:
        grants, is_public = tx.grants(scope.owner), scope.space in tx.public_spaces()
        revisions = notes.since(tx, 0)
        written = {note.path for note in revisions if note.author == user_id}
        sole_authored = {path for path in written if all(note.author == user_id for note in notes.history(tx, path))}
        tx.remove(purge_notes(tx, sole_authored))
        for note in notes.at(tx, [note.revision for note in revisions if note.author == user_id]).values():
            notes.rewrite(tx, replace(note, author=ERASED_USER))

        items = tx.items_in()
        versions = [item for item in items if isinstance(item, Version)]
        receipt = forget.forget_items(tx, [v for v in versions if v.author == user_id], keep_digests=False)
        for old in tx.items([v.key for v in versions if v.creator == user_id]).values():
            if isinstance(old, Version):
                tx.replace(old, replace(old, creator=ERASED_USER))
        tx.rename_in_log(user_id, ERASED_USER)
    if not is_public and not any(grant.access and grant.member != user_id for grant in grants):
        rest = accounts.erase(ledger, scope.owner)
        return Receipt(receipt.facts + rest.facts, receipt.messages + rest.messages)
    only_read = any(grant.member == user_id and grant.access == "read" for grant in grants)
    passages = not only_read and any(isinstance(item, Message) and item.origin == "document" for item in items)
    kept = f"The space {scope.space!r} keeps its documents, which name no author, and the notes that others wrote in."
    return replace(receipt, remains=(kept,) if passages or written - sole_authored else ())


def _dev_server_copy() -> list[str]:
    folder = project_root() / ".langgraph_api"
    if not folder.is_dir():
        return []
    return [f"`langgraph dev` keeps its own copy of threads and run inputs in {folder}. Stop it and delete the folder."]
