"""Made-up talk, from a seed."""

from random import Random

_SYLLABLES = "ba dor el fin ga hal is jo kel lu mar nev ol pra quin ros sa tem ul vik wen yar zo".split()  # noqa: SIM905
_WORDS = {
    "thing": "kayak, loom, telescope, cello, greenhouse, tandem, kiln, sourdough starter, drone, typewriter, aquarium, "
    "lathe, tent, espresso machine, chess set, beehive, sewing machine, canoe, record player, workbench",
    "topic": "tide tables, tax returns, glazing, soil acidity, night trains, roof insulation, sight reading, knots, "
    "index funds, bird ringing, fermentation, lens repair, crop rotation, stage lighting, old maps, bookbinding",
    "quality": "noisy, sturdy, second-hand, expensive, tiny, unreliable, handmade, borrowed, heavy, beautiful",
    "relative": "cousin, neighbour, colleague, landlord, coach, aunt, accountant, teacher, friend",
    "time": "last week, in March, yesterday, two years ago, on Sunday, this morning, last winter",
}
_STATEMENTS = (
    "My {relative} {person} keeps a {quality} {thing} in {place}.",
    "I bought a {quality} {thing} from {person} {time}.",
    "I am learning about {topic} with {person} in {place}.",
    "I lent my {thing} to {person}, who studies {topic}.",
    "I enjoy the workshops on {topic} that {person} runs in {place}.",
)
_QUESTIONS = (
    "What did {person} say about {topic}?",
    "Where does my {relative} keep the {thing}?",
    "Who sold me a {quality} {thing} {time}?",
    "Can you suggest something to do in {place}?",
)
_REMARKS = (
    "A {quality} {thing} needs more care than most people expect.",
    "There is a good introduction to {topic} at the library in {place}.",
    "It may help to ask {person} how the {thing} was stored.",
    "Start with {topic}, and leave the {thing} until it has been checked.",
)


class Talk:
    """The more is said, the more people and places there are to say it about."""

    def __init__(self, seed: str, size: int) -> None:
        cast = Random(0)
        names = ["".join(cast.sample(_SYLLABLES, 3)).title() for _ in range(size // 5 + 10)]
        self._random = Random(seed)
        self._words = {slot: words.split(", ") for slot, words in _WORDS.items()}
        self._words |= {"person": names[::2], "place": names[1::2]}

    def statement(self) -> str:
        return self._one(_STATEMENTS)

    def question(self) -> str:
        return self._one(_QUESTIONS)

    def person(self) -> str:
        return self._one(("{person}",))

    def paragraph(self, sentences: int = 6) -> str:
        return " ".join(self._one(_REMARKS) for _ in range(sentences))

    def exchanges(self, count: int) -> list[dict[str, str]]:
        return [
            {"role": role, "content": content}
            for _ in range(count)
            for role, content in (
                ("user", self._random.choice((self.statement, self.question))()),
                ("assistant", self.paragraph(2)),
            )
        ]

    def _one(self, patterns: tuple[str, ...]) -> str:
        words = {slot: self._random.choice(words) for slot, words in self._words.items()}
        return self._random.choice(patterns).format(**words)
