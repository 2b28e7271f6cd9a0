"""Reads a file's bytes as the sections that the archive stores: plain text, PDF, Word, HTML and Jupyter notebooks.

The libraries of the `documents` extra are imported on first use. They are given bytes, and open no path or address.
An error here is only the reason, such as "it is damaged", for the caller to put after the file's name.
"""

import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from factkeep.domain.errors import ConfigurationError, InvalidInputError
from factkeep.domain.inputs import MAX_TEXT_CHARS
from factkeep.notes.passages import Section, sections

MAX_FILE_BYTES = 50_000_000
"""The limit for a file, and for a docx or the pages of a PDF once they are unzipped."""
MAX_DOCUMENT_CHARS = 5_000_000
MAX_PAGES = 5000
MAX_TAGS = 2_000_000
"""The limit for HTML or a docx, whose parsers hold every element in memory."""

TOO_LARGE = f"it is over the limit of {MAX_FILE_BYTES // 10**6} MB; split it"
_TOO_LARGE_UNZIPPED = f"it is over the limit of {MAX_FILE_BYTES // 10**6} MB once unzipped; split it"
_NOT_TEXT = "it is not UTF-8 text, or a file named .pdf, .docx, .html or .ipynb; convert it to one of those"
_ENCRYPTED = "it is encrypted; save a copy without the password"
# Word uses this container for its old format, and for a docx that has a password.
_OLE = b"\xd0\xcf\x11\xe0"
# The converter would count a numbered list from 1 again after each paragraph inside it, so its items get bullets.
# The first style that matches is used, and a heading may be numbered too.
_WORD_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        *(f"p[style-name='Heading {level}'] => h{level}:fresh" for level in range(1, 7)),
        *(f"p:ordered-list({level}) => {'ul > li > ' * (level - 1)}ul > li:fresh" for level in range(1, 6)),
    ]
)
_MAX_PAGES_NAMED = 10

_DATA_URL = re.compile(r"data:[\w/+.;=-]{0,100};base64,[\w+/=%-]{20,}", re.ASCII)
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])(?:[A-Za-z0-9+/]{60,}+\n?)++[A-Za-z0-9+/]*+=*")
_MIN_BASE64_CHARS = 200
_INVISIBLE = re.compile("\x1b\\[[0-9;]*[A-Za-z]|[\x00-\x08\x0e-\x1f\xad\u200b\ufeff\ud800-\udfff]")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class Document(NamedTuple):
    sections: Sequence[Section] = ()
    warnings: Sequence[str] = ()
    """What the file has that could not be read."""


class _Part(NamedTuple):
    """The text of one page or notebook cell, or under one heading."""

    text: str
    heading: str = ""
    page: int = 0
    cell: int = 0


def read_document(name: str, data: bytes, mask: Callable[[str], str]) -> Document:
    """Reads a file in the format that its name gives, and passes its text through `mask`.

    Raises:
        InvalidInputError: It is not text, has none, or is encrypted, damaged or past a limit.
        ConfigurationError: Its format needs the `documents` extra, which is missing.
    """
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInputError(TOO_LARGE)
    if not (read := _READERS.get(suffix := PurePosixPath(name).suffix.lower())):
        return Document(sections(mask(_plain_text(data)), name))
    if not data:
        raise InvalidInputError("it is empty")
    warnings: list[str] = []
    try:
        parts = list(_within_limit(read(data, warnings)))
    except ImportError as error:
        raise ConfigurationError(
            f'reading {suffix} needs the documents extra; run `pip install ".[documents]"` in your clone of factkeep'
        ) from error
    except InvalidInputError:
        raise
    except RecursionError as error:
        raise InvalidInputError("it is nested too deeply to be read") from error
    # On a damaged file these parsers raise errors of every type.
    except Exception as error:
        raise InvalidInputError(f"it is damaged, or is not a {suffix} file ({type(error).__name__})") from error
    if not (found := [section for part in parts for section in _sections(part, mask)]):
        raise InvalidInputError("it has no text; if it is scanned or made of pictures, run OCR on it first")
    if any("\ufffd" in section.text for section in found):
        warnings.append("some characters could not be decoded, and are shown as \ufffd")
    return Document(found, warnings)


def _plain_text(data: bytes) -> str:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeError:
        raise InvalidInputError(_NOT_TEXT) from None
    if "\x00" in text or text.startswith(("%PDF-", "{\\rtf")):
        raise InvalidInputError(_NOT_TEXT)
    if len(text := _DATA_URL.sub("", text)) > MAX_TEXT_CHARS:
        raise InvalidInputError(f"it has more than {MAX_TEXT_CHARS:,} characters; split it")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _within_limit(parts: Iterable[_Part]) -> Iterator[_Part]:
    chars = 0
    for part in parts:
        part = part._replace(text=_cleaned(part.text), heading=_cleaned(part.heading))
        if (chars := chars + len(part.text) + len(part.heading)) > MAX_DOCUMENT_CHARS:
            raise InvalidInputError(f"it has more than {MAX_DOCUMENT_CHARS:,} characters; split it")
        yield part


def _cleaned(text: str) -> str:
    """The text without base64 or invisible characters, and with ligatures spelled out so that a search matches."""
    text = _BASE64.sub(lambda run: "" if _is_base64(run[0]) else run[0], _DATA_URL.sub("", text))
    return _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), _INVISIBLE.sub("", text))


def _is_base64(run: str) -> bool:
    # A list of checksums or a DNA sequence is in one case.
    return len(run) >= _MIN_BASE64_CHARS and run not in (run.lower(), run.upper())


def _sections(part: _Part, mask: Callable[[str], str]) -> Iterator[Section]:
    """Splits a part. A section that starts inside a table gets the table's first row, which names the columns."""
    text, heading = mask(part.text), mask(part.heading)
    first_rows, first_row = [], ""
    for line in re.split(r"\r\n?|\n", text):
        first_rows.append(first_row if line.startswith("| ") else "")
        first_row = (first_row or line[:500]) if line.startswith("| ") else ""
    for section in sections(text) or [Section("", "")] * bool(heading):
        columns = first_rows[section.line - 1]
        yield Section(f"{columns}\n{section.text}".lstrip("\n"), heading, page=part.page, cell=part.cell)


def _pdf(data: bytes, warnings: list[str]) -> Iterator[_Part]:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError, LimitReachedError

    blank, unzipped = [], 0
    try:
        pages = PdfReader(io.BytesIO(data)).pages
        if len(pages) > MAX_PAGES:
            raise InvalidInputError(f"it has more than {MAX_PAGES:,} pages; split it")
        for page in pages:
            contents = page.get_contents()
            if (unzipped := unzipped + (0 if contents is None else len(contents.get_data()))) > MAX_FILE_BYTES:
                raise InvalidInputError(_TOO_LARGE_UNZIPPED)
        for number, page in enumerate(pages, start=1):
            if (text := page.extract_text()).strip():
                yield _Part("\n".join(map(str.rstrip, text.splitlines())), page=number)
            else:
                blank.append(str(number))
    except FileNotDecryptedError as error:
        raise InvalidInputError(_ENCRYPTED) from error
    except LimitReachedError as error:
        raise InvalidInputError(f"it is past a limit of the PDF reader ({str(error).rstrip('.'):.100})") from error
    if blank:
        more = f" and {len(blank) - _MAX_PAGES_NAMED:,} more" * (len(blank) > _MAX_PAGES_NAMED)
        named = f"page{'s' * (len(blank) > 1)} {', '.join(blank[:_MAX_PAGES_NAMED])}{more}"
        warnings.append(f"no text was found on {named} (scanned, blank or damaged)")


def _docx(data: bytes, warnings: list[str]) -> Iterator[_Part]:
    import mammoth

    if data.startswith(_OLE):
        raise InvalidInputError("it is encrypted, or in Word's old format; save it as a docx without a password")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_zip(archive.infolist())
        _check_tags(_member(archive, member) for member in archive.infolist())
    converted = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map=_WORD_STYLES,
        include_embedded_style_map=False,
        external_file_access=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    )
    ignored = " ".join(message.message for message in converted.messages)
    warnings += ["its equations were left out"] * ("oMath" in ignored)
    warnings += ["a document that is embedded in it was left out"] * ("altChunk" in ignored)
    yield from _under_headings([(0, converted.value)])


def _check_zip(members: Sequence[zipfile.ZipInfo]) -> None:
    if sum(member.file_size for member in members) > MAX_FILE_BYTES:
        raise InvalidInputError(_TOO_LARGE_UNZIPPED)
    if any(member.flag_bits & 1 for member in members):
        raise InvalidInputError(_ENCRYPTED)
    # With any other method, zipfile unpacks a member whole before it checks the stated size.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InvalidInputError("it is zipped in a way that Word does not use; save it again")


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Asked for all of a member at once, zipfile unpacks it in one step, whatever size it states.
    with archive.open(member) as opened:
        return opened.read(member.file_size)


def _check_tags(files: Iterable[bytes]) -> None:
    if sum(file.count(b"<") for file in files) > MAX_TAGS:
        raise InvalidInputError(f"it has more than {MAX_TAGS:,} tags; split it")


def _html(data: bytes, warnings: list[str]) -> Iterator[_Part]:
    _check_tags([data])
    return _under_headings([(0, data)])


def _notebook(data: bytes, warnings: list[str]) -> Iterator[_Part]:
    import nbformat
    from markdown_it import MarkdownIt

    _check_tags([data])
    # Formulas are full of the characters that Markdown takes for emphasis and escapes.
    markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["emphasis", "escape"])
    notebook = nbformat.convert(nbformat.reader.reads(data.decode("utf-8-sig")), 4)  # type: ignore[no-untyped-call]
    return _under_headings(
        (number, "".join(_cell_html(cell, markdown.render))) for number, cell in enumerate(notebook.cells, start=1)
    )


def _cell_html(cell: Any, render_markdown: Callable[[str], str]) -> Iterator[str]:
    """A notebook's cell, with the outputs that are text or tables."""
    yield render_markdown(cell.source) if cell.cell_type == "markdown" else _preformatted(cell.source)
    for output in cell.get("outputs", ()):
        shown = output.get("data", {})
        if output.output_type == "error":
            yield _preformatted(f"{output.ename}: {output.evalue}")
        elif "text/markdown" in shown:
            yield render_markdown(shown["text/markdown"])
        elif "text/html" in shown:
            yield shown["text/html"]
        # Beside a picture, the plain text is only a stand-in such as "<Figure size 640x480>".
        elif shown.keys() <= {"text/plain", "text/latex", "application/json"}:
            yield _preformatted(output.get("text") or shown.get("text/plain", ""))


def _preformatted(text: str) -> str:
    return f"<pre>{escape(text, quote=False)}</pre>"


def _under_headings(pieces: Iterable[tuple[int, str | bytes]]) -> Iterator[_Part]:
    """Splits numbered pieces of HTML at their headings. A heading holds across pieces, until one of its rank."""
    from factkeep.notes.html_text import html_parts

    trail: dict[int, str] = {}
    # A heading with nothing under it may be all that the writer had to say.
    bare: _Part | None = None
    for cell, html in pieces:
        for level, title, text in html_parts(html):
            if level:
                yield from [bare] if bare and level <= max(trail) else ()
                trail = {rank: above for rank, above in trail.items() if rank < level} | {level: title}
            part = _Part(text, " > ".join(trail.values()) or title, cell=cell)
            bare = None if text else part if level else bare
            yield from [part] if text else ()
    yield from [bare] if bare else ()


_READERS: dict[str, Callable[[bytes, list[str]], Iterator[_Part]]] = {
    ".pdf": _pdf,
    ".docx": _docx,
    ".ipynb": _notebook,
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
}
