"""`ingest` on PDF, Word, HTML and notebooks."""

import base64
import random
import select
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from factkeep.cli import app
from factkeep.domain.errors import ConfigurationError, InvalidInputError, NotAllowedError
from factkeep.notes.documents import MAX_FILE_BYTES, read_document
from factkeep.testing import HashEmbeddings
from tests.notes.documents import docx, notebook, paragraph, pdf, table

ANA = {"user_id": "ana"}
BASE64 = base64.b64encode(random.Random(0).randbytes(600)).decode()
FEES = [("Berth", "Fee"), ("North quay", "340")]
HANDBOOKS = {
    "handbook.pdf": pdf(["Welcome."], ["Berth Fee", "North quay 340"]),
    "handbook.docx": docx(paragraph("Harbour", "Heading1"), paragraph("Fees", "Heading2"), table(*FEES)),
    "handbook.HTML": b"<h1>Harbour</h1><h2>Fees</h2><table><tr><th>Berth<th>Fee<tr><td>North quay<td>340</table>",
    "handbook.ipynb": notebook("# Harbour", "## Fees\n\nBerth | Fee\n--|--\nNorth quay | 340"),
}
SCAN = b"BI /W 1 /H 1 /BPC 8 /CS /G ID \x00 EI"


@pytest.fixture
def memory(make_memory):
    return make_memory(embeddings=HashEmbeddings())


def read(name, data):
    document = read_document(name, data.encode() if isinstance(data, str) else data, str)
    return [(section.heading, section.text) for section in document.sections]


def folder_of(files):
    Path("docs").mkdir(exist_ok=True)
    for name, data in files.items():
        Path("docs", name).write_bytes(data)
    return "docs"


@pytest.mark.parametrize(
    ("name", "citation", "place"),
    [
        ("handbook.pdf", "handbook.pdf, page 2", {"heading": "", "page": 2}),
        ("handbook.docx", "handbook.docx > Harbour > Fees", {"heading": "Harbour > Fees"}),
        ("handbook.HTML", "handbook.HTML > Harbour > Fees", {"heading": "Harbour > Fees"}),
        ("handbook.ipynb", "handbook.ipynb > Harbour > Fees, cell 2", {"heading": "Harbour > Fees", "cell": 2}),
    ],
)
def test_a_hit_and_the_models_context_cite_the_page_or_heading(memory, name, citation, place):
    assert memory.archive.ingest(folder_of({name: HANDBOOKS[name]}), **ANA).added == 1
    hit = memory.search("North quay fee", **ANA)[0]
    assert hit.text.replace("| ", "").replace(" |", "") == f"{citation}\nBerth Fee\nNorth quay 340"
    assert {**hit.metadata, "read_from": ""} == {"path": f"docs/{name}", "read_from": "", **place}
    assert citation in memory.context("What is the fee at the North quay?", **ANA).text
    assert memory.archive.ingest("docs", **ANA).unchanged == 1


def test_a_pdf_that_a_browser_printed_keeps_its_pages_rows_and_columns():
    from playwright.sync_api import sync_playwright

    left, right = "The left column goes on. " * 5, "The right column follows it. " * 5
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(
            f"{HANDBOOKS['handbook.HTML'].decode()}<p>The first office is in Tromsø."
            f"<div style='break-before: page; columns: 2'><p>{left}<p>{right}</div>"
        )
        first, second = read_document("printed.pdf", page.pdf(), str).sections
    assert first.text.splitlines()[2:] == ["Berth Fee", "North quay 340", "The first office is in Tromsø."]
    assert (second.page, second.text.split()) == (2, (left + right).split())


def test_html_gives_its_text_and_nothing_else():
    page = f"""<title>Tariff</title><style>p {{ color: red }}</style><nav>Home</nav><!-- draft -->
        <p>Was <del>40</del> 30 &euro; for 10<sup>3</sup>&nbsp;litres of die&shy;<b>sel</b>.<script>track()</script>
        <p><img alt="A pump" src="data:image/png;base64,{BASE64}"><svg><text>1</text></svg> {BASE64}
        <h1>Rules<a href="#rules">¶</a></h1><p># No heading<p>```
        <ol start=4><li><p>Moor.<ul><li>Bow first</ul><li>Pay.</ol><pre>if late:\n    pay(2)</pre>
        <h2>No fires</h2><h2>Dogs</h2><font>On a lead.</html>Always."""
    assert read("a.html", page) == [
        ("Tariff", "Was ~~40~~ 30 € for 10^3 litres of diesel.\n\nA pump"),
        ("Rules", "# No heading\n\n```\n\n4. Moor.\n   - Bow first\n5. Pay.\n\nif late:\n    pay(2)"),
        ("Rules > No fires", ""),
        ("Rules > Dogs", "On a lead.Always."),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_html_is_read_in_the_encoding_that_it_declares(encoding):
    assert read("a.html", f"<meta charset={encoding}><p>Tromsø café".encode(encoding)) == [("", "Tromsø café")]


def test_merged_cells_stay_in_their_columns_and_a_layout_table_is_no_table():
    rows = "<tr><th>Quay<th colspan=2>Fee<tr><td rowspan=2>South<td>9<td>215<tr><td>a|b<td><p>4<p>10"
    assert read("a.html", f"<table>{rows}</table>") == [
        ("", "| Quay | Fee | |\n| South | 9 | 215 |\n| South | a\\|b | 4 10 |")
    ]
    words = "Keep clear. " * 40
    assert read("a.html", f"<table><tr><td>Menu<td><h1>Rules</h1>{words}") == [("", "Menu"), ("Rules", words.strip())]


def test_each_passage_of_a_long_table_has_whole_rows_and_the_names_of_the_columns():
    rows = [(f"Berth {number}", f"{number * 7} euros") for number in range(200)]
    passages = [text.splitlines() for _, text in read("a.docx", docx(table(("Berth", "Fee"), *rows)))]
    assert len(passages) > 3
    assert {lines[0] for lines in passages} == {"| Berth | Fee |"}
    assert [line for lines in passages for line in lines[1:]] == [f"| {berth} | {fee} |" for berth, fee in rows]


def test_a_notebook_gives_its_prose_code_and_results_without_pictures():
    def result(**data):
        return {"output_type": "display_data", "metadata": {}, "data": {k.replace("_", "/"): data[k] for k in data}}

    frame = "<style scoped>td {}</style><table><tr><th>day<th>mm<tr><td>Mon<td>4</table>"
    cells = (
        f"# Rain\n\n$a_1 * b_2 * \\{{c\\}}$ ![Gauge](data:image/png;base64,{BASE64})",
        ("# no heading\nplot(a<b)", result(image_png=BASE64, text_plain="<Figure>"), result(text_html=frame)),
        ("print(6)", {"output_type": "stream", "text": ["\x1b[1m6\x1b[0m\n", f"{BASE64}\n"]}),
        ("6 * 7", result(text_plain="42"), result(text_html="<script>draw()</script>")),
        ("1 / 0", {"output_type": "error", "ename": "ZeroDivisionError", "evalue": "no", "traceback": ["..."]}),
    )
    assert read("a.ipynb", notebook(*cells)) == [
        ("Rain", "$a_1 * b_2 * \\{c\\}$ Gauge"),
        ("Rain", "# no heading\nplot(a<b)\n\n| day | mm |\n| Mon | 4 |"),
        ("Rain", "print(6)\n\n6"),
        ("Rain", "6 * 7\n\n42"),
        ("Rain", "1 / 0\n\nZeroDivisionError: no"),
    ]


def test_a_picture_inside_markdown_is_no_passage():
    assert read("a.md", f"Chart: ![](data:image/png;base64,{BASE64})") == [("", "Chart: ![]()")]


def test_each_file_that_cannot_be_read_is_named_with_the_cause_and_the_rest_are_read(memory):
    bad = {
        "scan.pdf": (pdf(SCAN), "scanned"),
        "locked.pdf": (pdf(["Wages"], password="sesame"), "encrypted"),
        "cut.pdf": (HANDBOOKS["handbook.pdf"][:300], "damaged"),
        "bomb.pdf": (pdf(*[b" " * (MAX_FILE_BYTES // 2 + 1)] * 2), "50 MB once unzipped"),
        "locked.docx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "encrypted"),
        "cut.docx": (HANDBOOKS["handbook.docx"][:300], "damaged"),
        "bomb.docx": (docx(" " * MAX_FILE_BYTES), "50 MB once unzipped"),
        "cut.ipynb": (HANDBOOKS["handbook.ipynb"][:80], "damaged"),
        "app.html": (b"<div id=app></div><script>start()</script>", "no text"),
        "deep.html": (b"<div>" * 2000, "nested too deeply"),
        "deeper.html": (b"<div>" * 200_000, "nested too deeply"),
        "unclosed.html": (b"".join(b"<p><b id=%d>x" % number for number in range(3000)), "too many tags open"),
        "tags.docx": (docx("<w:p/>" * 2_000_000), "more than 2,000,000 tags"),
        "merged.html": (b"<table><tr><td colspan=999999999>a<td>b", "merged table cells"),
        "long.html": (b"Long. " * 900_000, "more than 5,000,000 characters"),
        "huge.pdf": (b"", "over the limit of 50 MB;"),
        "unnamed": (HANDBOOKS["handbook.pdf"], "a file named .pdf"),
    }
    partly = {
        "mixed.pdf": (pdf(["Typed."], SCAN, SCAN), "no text was found on pages 2, 3"),
        "formula.docx": (docx(paragraph("Area:"), "<w:p><m:oMath/></w:p>"), "equations were left out"),
        "undeclared.html": ("Tromsø".encode("latin-1"), "could not be decoded"),
    }
    no_copying = {"no-copying.pdf": pdf(["Open to all."], password="", owner_password="sesame")}
    folder_of(HANDBOOKS | no_copying | {name: data for name, (data, _) in (bad | partly).items()})
    with Path("docs/huge.pdf").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)

    done = memory.archive.ingest("docs", **ANA)
    assert done.added == len(HANDBOOKS | no_copying | partly)
    for expected, reported in ((bad, done.skipped), (partly, done.warnings)):
        assert {Path(path).name for path in reported} == expected.keys()
        assert [why for path, why in reported.items() if expected[Path(path).name][1] not in why] == []
    with pytest.raises(InvalidInputError, match=r"Cannot ingest .*locked\.pdf: it is encrypted"):
        memory.archive.ingest("docs/locked.pdf", **ANA)


def test_a_file_damaged_anywhere_is_read_or_refused_and_never_crashes():
    chance = random.Random(0)
    for name, data in [*HANDBOOKS.items()] * 40:
        start = chance.randrange(len(data))
        with suppress(InvalidInputError):
            assert read(name, data[:start] + chance.randbytes(3) + data[start + chance.randrange(6) :])


def test_without_the_extra_a_document_is_named_and_keeps_its_passages(memory, monkeypatch):
    memory.archive.ingest(folder_of(HANDBOOKS), **ANA)
    for module in ("pypdf", "mammoth", "nbformat", "factkeep.notes.html_text"):
        monkeypatch.setitem(sys.modules, module, None)
    done = memory.archive.ingest(folder_of({"note.txt": b"Plain."}), **ANA)
    assert (done.added, done.removed) == (1, 0)
    assert ['".[documents]"' in why for why in done.skipped.values()] == [True] * 4
    with pytest.raises(ConfigurationError, match="documents extra"):
        memory.archive.ingest(HANDBOOKS["handbook.pdf"], name="a.pdf", **ANA)


def test_reading_a_document_fetches_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        page = f'<link rel=stylesheet href="{url}"><img src="{url}"><iframe src="{url}"></iframe>Hello'
        assert read("a.html", page) == read("a.ipynb", notebook(f"![]({url})Hello")) == [("", "Hello")]
        assert read("a.docx", docx(paragraph("Hello"), linked_picture=url)) == [("", "Hello")]
        assert select.select([server], [], [], 0)[0] == []


def test_uploaded_bytes_are_stored_under_their_name_and_replace_an_earlier_upload(memory):
    memory.spaces.create("port", **ANA)
    memory.spaces.grant("port", "bo", access="read", **ANA)
    options = {"name": "rules/fees.pdf", "space": "port"}
    assert memory.archive.ingest(pdf(["The fee is 30."]), **options, **ANA).added == 1
    assert memory.archive.ingest(pdf(["The fee is 40. Password: hunter2!x"]), **options, **ANA).updated == 1
    [hit] = memory.search("fee", user_id="bo")
    assert (hit.text, hit.space) == ("fees.pdf, page 1\nThe fee is 40. Password: [secret]", "port")

    with pytest.raises(InvalidInputError, match=r"Cannot ingest rules/fees\.pdf: it is damaged"):
        memory.archive.ingest(b"%PDF-1.7", **options, **ANA)
    with pytest.raises(InvalidInputError, match="name must be"):
        memory.archive.ingest(b"Text", **ANA)
    with pytest.raises(NotAllowedError):
        memory.archive.ingest(b"Text", name="a.txt", space="port", user_id="bo")
    assert memory.archive.remove("rules", space="port", **ANA).removed == 1


def test_the_command_names_every_file_that_it_did_not_read_whole():
    folder_of({f"{number}.pdf": b"?" for number in range(12)} | {"mixed.pdf": pdf(["Typed."], SCAN)})
    result = CliRunner().invoke(app, ["ingest", "docs"])
    assert result.stdout.startswith("1 file added")
    assert result.stderr.count(".pdf: it is damaged") == 12
    assert "mixed.pdf: no text was found on page 2" in result.stderr


def test_an_excerpt_of_a_long_page_keeps_its_citation(memory):
    lines = [f"Rule {number} is about nothing much." for number in range(30)]
    memory.archive.ingest(pdf(["Welcome."], [*lines, "The gate closes at dusk."]), name="rules.pdf", **ANA)
    context = memory.context("When does the gate close?", max_tokens=200, **ANA).text
    assert ("rules.pdf, page 2" in context, "at dusk" in context, "Rule 9" in context) == (True, True, False)
