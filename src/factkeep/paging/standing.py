"""The core blocks as the prompt has them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from factkeep.domain.blocks import Block
from factkeep.domain.spans import GAP
from factkeep.paging.tokens import fair_share, head
from factkeep.prompts.paging import core_block, core_memory
from factkeep.recall.packing import tokens_in

_SHORTEST_BLOCK = 50


def blocks_text(blocks: Sequence[Block], tokens: int) -> str:
    """The blocks whole or, in a window too small for that, with the longest cut short.

    If there are too many even so, the last are left out, and the text says how many.
    """
    if tokens_in(text := core_memory(blocks)) <= tokens:
        return text
    room, costs = tokens - tokens_in(core_memory([], left_out=len(blocks))), list(map(_cost, blocks))
    count = max(sum(total <= room for total in accumulate(min(cost, _SHORTEST_BLOCK) for cost in costs)), 1)
    share = fair_share(costs[:count], room)
    return core_memory([_cut(block, share) for block in blocks[:count]], left_out=len(blocks) - count)


def _cut(block: Block, tokens: int) -> Block:
    if _cost(block) <= tokens:
        return block
    block = replace(block, description=head(block.description, tokens // 4))
    start = head(block.text, tokens, lambda start: _cost(replace(block, text=start + GAP)))
    return block if start == block.text else replace(block, text=start + GAP)


def _cost(block: Block) -> int:
    return tokens_in(f"{core_block(block)}\n")
