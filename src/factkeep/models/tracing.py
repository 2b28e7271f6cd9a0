"""Reports recall and extraction as runs to LangChain's callbacks, and so to LangSmith.

A run holds ids and counts, never text: `astream_events` hands every run to whoever reads the stream.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from factkeep.domain.proposals import Batch, Extraction, Extractor
from factkeep.domain.results import Context

Result = TypeVar("Result")


def trace_recall(recall: Callable[[], Context]) -> Context:
    def outputs(context: Context) -> dict[str, Any]:
        hits = [{"id": h.id, "kind": h.kind, "score": h.score, "reasons": dict(h.reasons)} for h in context.hits]
        return {"hits": hits, "tokens": context.tokens, "degraded": context.degraded}

    return _traced("factkeep.recall", {}, recall, outputs)


def trace_extraction(extractor: Extractor, batch: Batch) -> Extraction:
    def outputs(extraction: Extraction) -> dict[str, Any]:
        return {"proposals": len(extraction.proposals), "malformed": extraction.malformed, "calls": extraction.calls}

    inputs = {
        "extractor": extractor.name,
        "thread_id": batch.messages[0].thread_id,
        "source_ids": [message.source_id for message in batch.messages],
    }
    return _traced("factkeep.extraction", inputs, lambda: extractor.extract(batch), outputs)


def _traced(
    name: str, inputs: dict[str, Any], step: Callable[[], Result], outputs: Callable[[Result], dict[str, Any]]
) -> Result:
    # A program that has not loaded LangChain has no callbacks, and need not pay for the import.
    if "langchain_core.runnables.config" not in sys.modules:
        return step()
    from langchain_core.runnables import config as configs

    config = configs.ensure_config()
    if not (callbacks := configs.get_callback_manager_for_config(config)).handlers:
        return step()
    run = callbacks.on_chain_start(None, inputs, name=name)
    try:
        with configs.set_config_context(configs.patch_config(config, callbacks=run.get_child())) as context:
            result = context.run(step)
    except BaseException as error:
        run.on_chain_error(error)
        raise
    run.on_chain_end(outputs(result))
    return result
