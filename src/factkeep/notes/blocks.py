"""`memory.blocks`: the few short texts that are in every prompt."""

from __future__ import annotations

import builtins
import dataclasses
from collections.abc import Callable, Mapping

from factkeep.domain.async_methods import async_method
from factkeep.domain.errors import InvalidInputError, NotAllowedError, NotFoundError
from factkeep.domain.inputs import checked_count, checked_id, clean_text
from factkeep.domain.notes import SYSTEM
from factkeep.domain.scope import Scope
from factkeep.notes import front_matter
from factkeep.notes.block import DEFAULT_BLOCKS, DEFAULT_LIMIT, Block, masked_block
from factkeep.notes.notes import Notes
from factkeep.stores.storage import Storage


class Blocks:
    """The few short texts that are in every prompt. Each is a note under system/, so `memory.notes` has its history."""

    def __init__(self, storage: Storage, notes: Notes) -> None:
        self._storage = storage
        self._notes = notes

    def list(self, *, user_id: str, space: str | None = None) -> builtins.list[Block]:
        """Lists the blocks.

        Args:
            user_id: The user whose blocks these are.
            space: Use this shared space's blocks instead of the user's own.

        Returns:
            `persona` and `human`, which always exist and start empty, and then the others by label.
        """
        stored = map(Block.of, self._notes.list(SYSTEM, user_id=user_id, space=space))
        return [*{block.label.casefold(): block for block in (*DEFAULT_BLOCKS, *stored)}.values()]

    def shown(self, scope: Scope, space: str | None) -> builtins.list[Block]:
        """The blocks for a prompt, with secrets masked: the scope's own, and then `space`'s as "space:label"."""
        shared = self.list(user_id=scope.user_id, space=space) if space else []
        named = (dataclasses.replace(block, label=f"{space}:{block.label}") for block in shared if block.revision)
        blocks = [*self.list(user_id=scope.user_id, space=scope.space), *named]
        return [*map(masked_block, blocks)] if self._storage.settings.mask_secrets else blocks

    def get(self, label: str, *, user_id: str, space: str | None = None) -> Block:
        """Reads a block.

        Args:
            label: The block's label, such as "human". Case is ignored.
            user_id: The user whose blocks these are.
            space: Use this shared space's blocks instead of the user's own.

        Returns:
            The block.

        Raises:
            NotFoundError: There is no such block.
        """
        if block := self._find(label, user_id, space):
            return block
        raise NotFoundError("block", label)

    def write(
        self,
        label: str,
        text: str,
        *,
        user_id: str,
        space: str | None = None,
        description: str | None = None,
        limit: int | None = None,
        read_only: bool | None = None,
        revision: int | None = None,
    ) -> Block:
        """Creates a block or replaces its text, even if it is read-only. An option left as None keeps its value.

        Args:
            label: The block's label, such as "human".
            text: The new text.
            user_id: The user whose blocks these are.
            space: Use this shared space's blocks instead of the user's own.
            description: Tells the model what the block is for.
            limit: The most characters that it may hold. A new block's limit is 5,000.
            read_only: Whether to refuse `append` and `replace`, and so the agent's edits.
            revision: The revision that you last read, to detect a change since.

        Returns:
            The block as it is now.

        Raises:
            InvalidInputError: The text is over the limit.
            ConflictError: The block has changed since `revision`.
        """
        fields: dict[str, object] = {}
        if description is not None:
            fields["description"] = clean_text(description, "description")
        if limit is not None:
            fields["limit"] = checked_count(limit, "limit")
        if read_only is not None:
            fields["read_only"] = bool(read_only)
        new = Block(label, "", "", DEFAULT_LIMIT, False, f"{SYSTEM}/{label}.md")
        block = self._find(label, user_id, space) or new

        def change(file: str | None) -> str:
            return _updated_file(block, file, lambda _: clean_text(text), fields)

        if revision is None:
            return Block.of(self._notes.edit(block.path, change, user_id=user_id, space=space))
        old = self._notes.find(block.path, user_id=user_id, space=space)
        file = change(old.text if old else None)
        return Block.of(self._notes.write(block.path, file, user_id=user_id, space=space, revision=revision))

    def append(self, label: str, text: str, *, user_id: str, space: str | None = None, writer: str = "direct") -> Block:
        """Adds a line to the end of a block, unless the block already has that line.

        Args:
            label: The block's label.
            text: The line to add.
            user_id: The user whose blocks these are.
            space: Use this shared space's blocks instead of the user's own.
            writer: What made the change, such as "agent", for the history.

        Returns:
            The block as it is now.

        Raises:
            NotFoundError: There is no such block.
            NotAllowedError: The block is read-only.
            InvalidInputError: The text is empty, or would put the block over its limit.
        """
        if not (line := clean_text(text)):
            raise InvalidInputError("There is no text to append.")

        def appended(body: str) -> str:
            return body if f"\n{line}\n" in f"\n{body}\n" else f"{body}\n{line}"

        return self._edit(label, appended, user_id, space, writer)

    def replace(
        self, label: str, old: str, new: str, *, user_id: str, space: str | None = None, writer: str = "direct"
    ) -> Block:
        """Replaces a piece of a block's text.

        Args:
            label: The block's label.
            old: The text to replace. It must occur exactly once.
            new: The text to put in its place. An empty string deletes `old`.
            user_id: The user whose blocks these are.
            space: Use this shared space's blocks instead of the user's own.
            writer: What made the change, such as "agent", for the history.

        Returns:
            The block as it is now.

        Raises:
            NotFoundError: There is no such block.
            NotAllowedError: The block is read-only.
            InvalidInputError: `old` does not occur exactly once, or the block would go over its limit.
        """
        old, new = clean_text(old, "old"), clean_text(new, "new")

        def replaced(body: str) -> str:
            if (count := body.count(old) if old else 0) != 1:
                raise InvalidInputError(
                    f"The block {label!r} has {old!r:.80} {count} times. Quote text that is in it exactly once."
                )
            lines = f"\n{body}\n"
            return lines.replace(f"\n{old}\n", "\n") if not new and f"\n{old}\n" in lines else body.replace(old, new)

        return self._edit(label, replaced, user_id, space, writer)

    alist = async_method(list)
    aget = async_method(get)
    awrite = async_method(write)
    aappend = async_method(append)
    areplace = async_method(replace)

    def _find(self, label: str, user_id: str, space: str | None) -> Block | None:
        wanted = checked_id(label, "label").strip().casefold()
        return next((b for b in self.list(user_id=user_id, space=space) if b.label.casefold() == wanted), None)

    def _edit(self, label: str, change: Callable[[str], str], user_id: str, space: str | None, writer: str) -> Block:
        block = self.get(label, user_id=user_id, space=space)

        def changed(current: Block) -> str:
            if current.read_only:
                raise NotAllowedError(
                    f"The block {current.label!r} is read-only. Only the app or a hand edit changes it."
                )
            return change(current.text).strip()

        note = self._notes.edit(
            block.path,
            lambda file: _updated_file(block, file, changed, {}),
            user_id=user_id,
            space=space,
            writer=writer,
        )
        return Block.of(note)


def _updated_file(block: Block, file: str | None, change: Callable[[Block], str], fields: Mapping[str, object]) -> str:
    """The block's whole file with its text changed. The front matter stays as written, unless `fields` changes it."""
    if file is None:
        file = front_matter.joined({"description": block.description, "limit": block.limit}, "")
    head, body = front_matter.split(file)
    if fields:
        head = front_matter.joined({**front_matter.fields(head), **fields}, "")
    current = Block.parsed(block.path, head + body)
    text = change(current)
    # A block that was written too long by hand can still be shortened.
    if len(text) > current.limit and (len(text) > len(current.text) or "limit" in fields):
        raise InvalidInputError(
            f"The block {current.label!r} would have {len(text):,} characters and its limit is {current.limit:,}. "
            "Shorten it, or move details to archival memory."
        )
    # Rewrite the front matter if the new text would otherwise be parsed as front matter, or as a part of it.
    if front_matter.split(f"{head}{text}\n")[0] != head:
        head = front_matter.joined(front_matter.fields(head), "")
    return f"{head}{text}\n"
