import json
import pickle
from html.parser import HTMLParser

import pytest

from factkeep.testing import HashEmbeddings

ANA = {"user_id": "ana"}
MARKUP = "</td></table><script>alert('bees')</script><img src=x onerror=alert(1)> & $5 or $6"


class Page(HTMLParser):
    def __init__(self, records):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(records._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=HashEmbeddings())


def test_hits_facts_and_history_are_tables_in_which_text_stays_text(memory):
    memory.add({"role": "user", "name": "<b>Ana</b>", "content": "I keep bees."}, thread_id="<i>", **ANA)
    fact = memory.remember(MARKUP, at="2024-03-05", **ANA)

    for records in (memory.search("bees", **ANA), memory.facts(**ANA), memory.history(fact.id, **ANA)):
        page = Page(records)
        assert set(page.tags) == {"table", "thead", "tbody", "tr", "th", "td"}
        assert page.tags.count("tr") == len(records) + 1
        assert {MARKUP, "2024-03-05"} <= set(page.texts)


def test_they_are_still_ordinary_lists(memory):
    assert (json.dumps(memory.facts(**ANA)), memory.facts(**ANA)._repr_html_()) == ("[]", None)
    fact = memory.remember("Keeps bees", **ANA)
    facts = memory.facts(**ANA)
    assert facts == [fact] == pickle.loads(pickle.dumps(facts))
    assert repr(facts) == repr([fact])
    facts.append("something else")
    assert facts._repr_html_() is None


def test_a_long_table_is_cut_short_and_says_so(memory):
    memory.remember("bees " * 1000, **ANA)
    facts = memory.facts(**ANA)
    facts *= 2000
    page = Page(facts)
    assert (page.tags.count("tr"), page.texts[-1]) == (51, "50 of 2,000 rows")
    assert max(map(len, page.texts)) == 301
