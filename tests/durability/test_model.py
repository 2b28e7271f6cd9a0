"""Random sequences of calls, checked against dicts."""

from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from tests.durability.stand_ins import Words
from tests.extractors import Proposing

USERS = st.sampled_from([0, 1])
WHICH = st.integers(0, 100)


@pytest.mark.parametrize("cache_mb", [0, 64])
def test_memory_agrees_with_a_reference_model(make_memory, storage, cache_mb):
    # Two memories stand for two processes: each has its own cache, which the other's writes must reach.
    memories = [make_memory(embeddings=Words(), extractor=Proposing(), cache_mb=cache_mb, **storage) for _ in range(2)]
    serial = count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.users = [f"user{next(serial)}" for _ in range(2)]
            self.facts = {}
            self.messages = {}
            self.memory = memories[0]

        def pick(self, records, which):
            return list(records)[which % len(records)]

        @rule()
        def switch_process(self):
            self.memory = memories[self.memory is memories[0]]

        @rule(user=USERS)
        def remember(self, user):
            fact = self.memory.remember(f"word{next(serial)}", user_id=self.users[user])
            self.facts[self.users[user], fact.id] = [fact.text]

        @rule(user=USERS, source=st.sampled_from("ab"))
        def add_or_edit(self, user, source):
            message = {"role": "user", "id": source, "content": f"word{next(serial)}"}
            (id,) = self.memory.add(message, user_id=self.users[user], thread_id="t")
            self.messages[self.users[user], id] = message["content"]

        @precondition(lambda self: self.facts)
        @rule(which=WHICH)
        def update(self, which):
            user, id = self.pick(self.facts, which)
            self.facts[user, id].append(self.memory.update(id, f"word{next(serial)}", user_id=user).text)
            assert [revision.text for revision in self.memory.history(id, user_id=user)] == self.facts[user, id]

        @precondition(lambda self: self.facts or self.messages)
        @rule(which=WHICH)
        def forget(self, which):
            user, id = self.pick(self.facts | self.messages, which)
            self.memory.forget(id, user_id=user)
            assert self.facts.pop((user, id), None) or self.messages.pop((user, id))

        @precondition(lambda self: len(self.facts) > 1)
        @rule(user=USERS)
        def erase(self, user):
            receipt = self.memory.erase(user_id=self.users[user])
            assert receipt.facts == sum(owner == self.users[user] for owner, _ in self.facts)
            for records in (self.facts, self.messages):
                for key in [key for key in records if key[0] == self.users[user]]:
                    del records[key]

        @rule()
        def flush(self):
            self.memory.flush()

        @invariant()
        def reads_agree(self):
            for user in self.users:
                facts = {id: texts[-1] for (owner, id), texts in self.facts.items() if owner == user}
                everything = facts | {id: text for (owner, id), text in self.messages.items() if owner == user}
                assert {fact.id: fact.text for fact in self.memory.facts(user_id=user)} == facts
                hits = self.memory.search(" ".join(everything.values()) or "word", user_id=user, limit=100)
                assert {hit.id: hit.text for hit in hits} == everything

    run_state_machine_as_test(Machine, settings=settings(max_examples=6, stateful_step_count=20))
