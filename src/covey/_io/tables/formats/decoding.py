"""Encoding detection, and transcoding of a text file to UTF-8 blocks of complete lines."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import chardet
import numpy as np

from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text
from covey._utils.parameters import format_option

BLOCK_BYTES = 16 << 20  # Trades memory against per-block overhead. It also limits the length of a line.
_DETECTION_BYTES = 1 << 20  # Trades the time of detection against the evidence that it sees.
# With fewer non-ASCII characters, the encoding may be misjudged, so the note shows a decoded cell.
_MIN_CERTAIN_CHARACTERS = 30
_CONTEXT_BYTES = 40  # The ASCII text that the detector sees on each side of other bytes.
# Context for a lone symbol such as £. A word in another script needs none, and English would outweigh it.
_SAMPLE_PREFIX = b"This table has the following cells:"
_CELL_SEPARATOR = b"  "
_NON_LATIN_WORD_PATTERN = re.compile(rb"[\x80-\xff]{3}")
_CELL_PATTERN = re.compile(rb'[^,;\t"\n]+')
_NEWLINE_PROBE_BYTES = 1 << 16
_MAX_LINES_PER_CELL = 1000  # A quote that stays open for longer is treated as a literal character.
# These bytes indicate UTF-16, UTF-32, ISO 2022 or binary data, which must be detected from their start.
_CONTROL_PATTERN = re.compile(rb"(?s)\x00.{0,15}\x00|[\x00-\x08]{4}|\x1b\$|^(\xff\xfe|\xfe\xff|\xef\xbb\xbf)")
_NON_ASCII_CELL_PATTERN = re.compile(r'[^,;\t"\r\n]{0,20}[^\x00-\x7f\ufeff][^,;\t"\r\n]{0,20}')


class TextFile:
    """A text file. Unless it is given, the encoding is detected when the first non-ASCII byte is read.

    `notes` then names any encoding other than UTF-8.
    """

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        self.encoding = encoding
        self.notes: dict[str, str] = {}
        if encoding is None:
            with path.open("rb") as file:
                head = file.read(_NEWLINE_PROBE_BYTES)
            if _CONTROL_PATTERN.search(head):
                self._detect_encoding(head)
        elif not _is_utf8(encoding):
            self.notes["encoding"] = f"The text is read as {encoding}."

    def _detect_encoding(self, sample: bytes) -> str:
        encoding = chardet.detect(sample, prefer_superset=True)["encoding"]
        if encoding is None:
            raise InputError(
                "not a table; covey reads CSV and other text, Excel, Parquet, Feather, JSON, NumPy, ARFF, "
                "SPSS, Stata and SAS."
            )
        self.encoding = "utf-8" if encoding.lower() == "utf-8-sig" else encoding
        if not _is_utf8(self.encoding):
            text = sample.decode(encoding, "ignore").replace(_CELL_SEPARATOR.decode(), "\n")
            is_uncertain = sum(not character.isascii() for character in text) < _MIN_CERTAIN_CHARACTERS
            cell = _NON_ASCII_CELL_PATTERN.search(text) if is_uncertain else None
            example = f", as in {quote_text(cell[0])}" if cell else ""
            remedy = f"{format_option('encoding')} overrides this"
            self.notes["encoding"] = f"The text is read as {encoding}{example}; {remedy}."
        return self.encoding

    def _sample_non_ascii_text(self, offset: int) -> bytes:
        """Return the distinct non-ASCII cells from `offset` on, as one sentence.

        chardet's models are trained on prose, so delimiters, numbers and repetition mislead them.
        """
        start = max(offset - _CONTEXT_BYTES, 0)
        with self.path.open("rb") as file:
            file.seek(start)
            text = file.read(_DETECTION_BYTES) + file.readline(_DETECTION_BYTES)
        lines = (line for line in dict.fromkeys(text.splitlines()) if not line.isascii())
        cells = dict.fromkeys(_CELL_PATTERN.findall(b"\n".join(lines)))
        cells_by_template = {re.sub(rb"[0-9]+", b"0", cell): cell for cell in cells if not cell.isascii()}
        sample = _CELL_SEPARATOR.join([b"", *cells_by_template.values(), b""])
        if not _NON_LATIN_WORD_PATTERN.search(sample):
            sample = _SAMPLE_PREFIX + sample
        context = rb"([\x00-\x7f]{%d})" % _CONTEXT_BYTES
        return re.sub(context + rb"[\x00-\x7f]+" + context, rb"\1\2", sample[: chardet.DEFAULT_MAX_BYTES])

    def _iter_utf8_blocks(self, block_bytes: int) -> Iterator[tuple[bytes, bool]]:
        decoder = None
        n_remaining = self.path.stat().st_size
        with self.path.open("rb") as file:
            while n_remaining:
                offset = file.tell()
                # A short remainder joins the last block, so that this block contains the whole footer.
                is_last = n_remaining <= 1.25 * block_bytes
                block = file.read(n_remaining if is_last else _extend_to_newline(file, block_bytes))
                n_remaining = n_remaining - len(block) if block else 0
                if not (_is_utf8(self.encoding or "utf-8") and block.isascii()):
                    encoding = self.encoding or self._detect_encoding(
                        self._sample_non_ascii_text(offset + _find_non_ascii_byte(block))
                    )
                    decoder = decoder or codecs.getincrementaldecoder(encoding)()
                    block = _transcode_block(decoder, block, encoding, is_last=not n_remaining)
                yield block if offset else block.removeprefix(codecs.BOM_UTF8), not n_remaining

    def read_utf8(self) -> bytes:
        return b"".join(block for block, _ in self._iter_utf8_blocks(BLOCK_BYTES))

    def iter_line_blocks(self, block_bytes: int | None = None) -> Iterator[tuple[bytes, bool]]:
        """Yield `(block, is_last)`. Each block is UTF-8, and ends at a line end outside any quoted cell."""
        partial_line = b""
        newline = None
        for block, is_last in self._iter_utf8_blocks(block_bytes or BLOCK_BYTES):
            if newline is None:
                newline = _detect_nonstandard_newline(block[:_NEWLINE_PROBE_BYTES])
            block = partial_line + (block.replace(newline, b"\n") if newline else block)
            end = len(block) if is_last else _find_last_record_end(block)
            if len(block) - end > BLOCK_BYTES:
                raise InputError(f"a line is longer than the limit of {BLOCK_BYTES >> 20} MB.")
            if end:
                yield block[:end], is_last
            partial_line = block[end:]


def _find_non_ascii_byte(block: bytes) -> int:
    return int((np.frombuffer(block, np.uint8) > 0x7F).argmax())


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


def _detect_nonstandard_newline(head: bytes) -> bytes:
    """Return a newline that polars does not accept (CR, or CRLF converted twice), or b"" for the others."""
    if b"\r\r\n" in head:
        return b"\r\r\n"
    return b"\r" if head.count(b"\r") > 2 * head.count(b"\n") else b""


def _extend_to_newline(file: BinaryIO, n_bytes: int) -> int:
    """Return `n_bytes` extended to the next newline. A block that ends there needs no copy to trim it."""
    start = file.tell()
    file.seek(start + n_bytes)
    n_bytes += len(file.readline(n_bytes // 8))
    file.seek(start)
    return n_bytes


def _transcode_block(decoder: codecs.IncrementalDecoder, block: bytes, encoding: str, is_last: bool) -> bytes:
    try:
        return decoder.decode(block, is_last).encode()
    except UnicodeError as error:
        raise InputError(f"the text is not valid {encoding}; set {format_option('encoding')}.") from error


def _find_last_record_end(block: bytes) -> int:
    """Return the offset after the last newline outside quotes, or after the last newline if none is near."""
    last_line_end = block.rfind(b"\n") + 1
    end = last_line_end
    n_quotes = block.count(b'"', 0, end) if b'"' in block else 0
    for _ in range(_MAX_LINES_PER_CELL):
        if n_quotes % 2 == 0:
            return end
        previous_end = block.rfind(b"\n", 0, end - 1) + 1
        n_quotes -= block.count(b'"', previous_end, end)
        end = previous_end
    return last_line_end
