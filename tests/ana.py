"""A user whose extractor is scripted."""


class Ana:
    """One user's view of a memory whose extractor is told, turn by turn, what to propose."""

    def __init__(self, memory):
        self.memory = memory

    def says(self, text, rule=lambda batch: [], *, reply=None, thread_id="t", **options):
        self.memory.extractor.rule = rule
        turn = text if isinstance(text, list) else [("user", text), *([("assistant", reply)] if reply else [])]
        ids = self.memory.add(turn, user_id="ana", thread_id=thread_id, **options)
        self.memory.flush(user_id="ana")
        return ids

    def facts(self, **options):
        return [fact.text for fact in self.memory.facts(user_id="ana", **options)]

    def id_of(self, text):
        return next(fact.id for fact in self.memory.facts(user_id="ana") if fact.text == text)

    def recalls(self, query, **options):
        """Every word that a search or a context would give out for the query."""
        hits = self.memory.search(query, user_id="ana", limit=100, **options)
        return " | ".join([*(hit.text for hit in hits), self.memory.context(query, user_id="ana", **options).text])

    @property
    def pending(self):
        return self.memory.review.pending(user_id="ana")
