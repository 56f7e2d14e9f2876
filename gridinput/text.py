"""Text as people save and paste it."""

import codecs
import re
import sys

# Not str.strip's default, which would silently take non-breaking spaces too.
BLANKS = " \t\r\n\f\v"

# UTF-32 comes first, since its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Windows puts its curly quotes and dashes where Latin-1 has control characters.
_WINDOWS_EXTRAS = {code: bytes([code]).decode("cp1252", "ignore") or chr(code) for code in range(0x80, 0xA0)}

_LOOKALIKES = {
    "\u201c\u201d\u201e": ("a curly quote", 'a straight "'),
    "\u2018\u2019\u201a": ("a curly quote", "a straight '"),
    "\u00a0\u202f\u2007": ("a non-breaking space", "an ordinary space"),
    "\u2002\u2003\u2009\u3000": ("a typographic space", "an ordinary space"),
    "\u200b\u2060\ufeff": ("an invisible character", "nothing"),
    "\u2013\u2014\u2212": ("a typographic dash", "- or --"),
}
_ANY_LOOKALIKE = re.compile(f"[{''.join(_LOOKALIKES)}]")


class NotText(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line, self.cause = line, cause


def text_of(data: bytes) -> str:
    """Decode a user's text file, whatever editor saved it, with every line ending as a newline."""
    text = normalise_lines(_decode(data))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise NotText(line, "this is not a text file: it holds a NUL byte")
    return text


def python_for_paths() -> list[str]:
    """Starts a Python that spells paths as this one does, or in UTF-8 if this one knows only ASCII."""
    return [sys.executable, *(("-X", "utf8") if sys.flags.utf8_mode or has_ascii_paths() else ())]


def has_ascii_paths() -> bool:
    return sys.getfilesystemencoding() == "ascii"


def plain_pem(data: bytes) -> bytes:
    """As OpenSSL reads it. What is not text is left alone, to be read as DER or refused."""
    try:
        return text_of(data).encode()
    except NotText:
        return data


def normalise_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _decode(data: bytes) -> str:
    if encoding := wide_encoding(data):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data[: error.start].decode(encoding, "replace").count("\n") + 1
            raise NotText(line, f"this is not valid {encoding.upper()} text") from None
    try:
        return data.decode()
    except UnicodeDecodeError:
        # Line by line, so that one Latin-1 comment does not garble the UTF-8 paths around it.
        lines = data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
        return "".join(map(_decode_line, lines))


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.decode("latin-1").translate(_WINDOWS_EXTRAS)


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32, by a byte order mark or by the zeros in its first characters."""
    if 0 not in data[:4] and data[:1] < b"\xfe":
        return None
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    if data[:4].count(0) == 3 and (data[0] or data[3:4] > b"\0"):
        return "utf-32-le" if data[0] else "utf-32-be"
    even, odd = data[0:64:2], data[1:64:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    if odd and all(odd) and not any(even):
        return "utf-16-be"
    return None


def name_lookalike(text: str) -> str | None:
    """Describe the first character that a word processor or web page put in place of a plain one."""
    if text.isascii() or not (found := _ANY_LOOKALIKE.search(text)):
        return None
    name, plain = next(advice for group, advice in _LOOKALIKES.items() if found[0] in group)
    return f"the line has {name} (U+{ord(found[0]):04X}); replace it with {plain}"


def with_lookalike(cause: str, text: str) -> str:
    lookalike = name_lookalike(text)
    return f"{cause}; {lookalike}" if lookalike else cause
