"""The words of the facts that say who a person is. They only rank: a fact with none can still be in the profile."""

from collections.abc import Sequence

from factkeep.language.text import terms

TOPICS: Sequence[Sequence[str]] = [
    terms(words)
    for words in (
        "name pronouns nickname",
        "live moved relocated based reside hometown address",
        "work job employer employed career profession hired promoted retired freelance boss",
        "vegetarian vegan pescatarian halal kosher diet gluten teetotal",
        "wife husband partner girlfriend boyfriend fiance spouse married divorced",
        "son daughter kids child children baby pregnant",
        "wheelchair disabled blind deaf dyslexic diabetes diabetic asthma adhd autistic diagnosed",
        "study student degree university school",
        "dog cat pet puppy kitten",
        "goal training saving preparing",
        "sister brother mother mum mom father dad",
        "favourite favorite love hate prefer",
    )
]
"""Each topic's terms, the most needed first."""

SAMPLE_FACTS: Sequence[str] = (
    "Works as an employee at a company, in this job",
    "Lives in a flat or house in this city",
    "Is married, has a partner, wife, husband or children",
    "Is vegetarian, or eats this diet",
    "Is allergic, and takes medication",
    "Studies at a school or university",
)
"""For finding such facts by meaning."""
