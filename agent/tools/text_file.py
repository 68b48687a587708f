"""A text file as the model sees it, and changes that keep its encoding and line endings."""

import codecs
import difflib
import re
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import accumulate

import webencodings

from agent.errors import ToolError

BOM = "\ufeff"
MAX_LINE = 2000
MAX_NEAREST_LINES = 40
MAX_COMPARED_LINES = 20_000
UNDECODED = re.compile("[\ud800-\udfff]")
DECLARATION = re.compile(r"""(?:.*\n)??(?:[ \t]*\#.*coding[:=] *|<\?xml[^>]*encoding=["'])([-\w]+)""")


@dataclass(frozen=True)
class TextFile:
    """`text` has no byte order mark. It keeps bytes that are not UTF-8 as lone surrogates."""

    path: str
    text: str
    codec: str
    bom: str

    @classmethod
    def decode(cls, path: str, data: bytes) -> "TextFile":
        """Raises `ToolError` for a binary file."""
        codec = webencodings.decode(data[:3], "utf-8")[1].codec_info.name
        try:
            text = data.decode(codec, _error_handler(codec))
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text[:8192]:
            raise ToolError(f"{path} is a binary file. Use python or bash on it.")
        return cls(path, text.removeprefix(BOM), codec, BOM * text.startswith(BOM))

    @property
    def line_break(self) -> str:
        """A pattern. A carriage return ends a line only in a file that has no line feed."""
        return "\r" if "\r" in self.text and "\n" not in self.text else "\r?\n"

    def lines(self) -> list[str]:
        lines = re.split(self.line_break, self.text)
        return lines if lines[-1] else lines[:-1]

    def replaced_by(self, content: str) -> bytes:
        """`content` in this file's conventions. A line that has not changed keeps its exact bytes."""
        if not self.text or "\r" in content:  # `read` shows no carriage returns, so these are deliberate
            return self._encode(content)
        parts = re.split(f"({self.line_break})", self.text)
        usual = Counter(parts[1::2]).most_common(1)[0][0] if parts[1:] else "\n"
        known: defaultdict[str, deque[tuple[str, str]]] = defaultdict(deque)
        endings, lines = [*parts[1::2], usual], content.removeprefix(self.bom).split("\n")
        for line, ending in zip(parts[::2], endings, strict=True):
            known[_shown(line)].append((line, ending))
        if len(lines) != len(endings):  # otherwise a changed line ends as the one in its place did
            endings = [usual] * len(lines)
        written = [
            known[line].popleft() if known[line] else (line, ending)
            for line, ending in zip(lines, endings, strict=True)
        ]
        return self._encode("".join(line + ending for line, ending in written[:-1]) + written[-1][0])

    def edited(self, old: str, new: str, *, every: bool) -> tuple[bytes, str]:
        """The new bytes, and a sentence for the model."""
        if old == new:
            raise ToolError("old_string and new_string are the same, so there is nothing to change.")
        text, exact, line_break = self.text, "\r" in old + new, re.compile(self.line_break)
        # `read` shows no carriage returns, so a line feed stands for whichever break the file has there.
        pattern = re.compile(("\n" if exact else self.line_break).join(map(re.escape, old.split("\n"))))
        first = pattern.search(text)
        if not first:
            raise ToolError(f"old_string is not in {self.path}. {self._why_missing(old)}")
        if not every and pattern.search(text, first.start() + 1 + first[0].startswith("\r\n")):
            count = max(2, len(pattern.findall(text)))
            raise ToolError(
                f"old_string occurs {count} times in {self.path}. "
                "Add the lines around it, or set replace_all."
            )

        def replacement(match: re.Match[str]) -> str:
            if exact or "\n" not in new:
                return new
            nearby = line_break.search(text, match.start()) or line_break.search(text)
            return new.replace("\n", nearby[0]) if nearby else new

        edited, count = pattern.subn(replacement, text)
        line = len(line_break.findall(text, 0, first.start())) + 1
        done = f"Replaced {count} occurrences in {self.path}."
        return self._encode(edited), done if count > 1 else f"Edited {self.path} at line {line}."

    def _encode(self, text: str) -> bytes:
        """Refuses to mix UTF-8 into a file that has some other encoding."""
        legacy = self.codec == "utf-8" and (UNDECODED.search(self.text) or _declares_legacy(text))
        if legacy and (added := {c for c in set(text) - set(self.text) if not c.isascii()}):
            raise ToolError(
                f"Nothing was changed: {self.path} is not UTF-8, so writing {min(added)!r} would corrupt it. "
                "Use edit on its ASCII text alone, or python with the file's own encoding."
            )
        return (self.bom + text.removeprefix(self.bom)).encode(self.codec, _error_handler(self.codec))

    def _why_missing(self, old: str) -> str:
        if "\ufffd" in old:
            return "\ufffd stands for a byte that is not UTF-8: choose text that has none."
        lines = self.lines()
        squeezed, words = ["".join(line.split()) for line in lines], "".join(old.split())
        if words and (found := "".join(squeezed).find(words)) >= 0:
            cause = "The same words are there with other spaces or tabs. Copy them exactly:"
            ends = list(accumulate(map(len, squeezed)))
            start = bisect_right(ends, found)
            count = bisect_right(ends, found + len(words) - 1) - start + 1
        else:
            wanted = [line.strip() for line in old.strip("\n").split("\n")]
            longest = max(wanted, key=len)
            candidates = [line.strip()[:200] for line in lines[:MAX_COMPARED_LINES]]
            if not longest or not (close := difflib.get_close_matches(longest[:200], candidates, n=1)):
                return "Read the file again and copy the text exactly, without line numbers."
            cause = "The nearest text is below. Copy it exactly, without line numbers:"
            start, count = max(candidates.index(close[0]) - wanted.index(longest), 0), len(wanted)
        nearest = lines[start : start + min(count, MAX_NEAREST_LINES)]
        return "\n".join([cause, *(numbered(n, line) for n, line in enumerate(nearest, start + 1))])


def numbered(number: int, line: str) -> str:
    cut = f" [... line cut: {len(line):,} characters. Use bash for the rest.]" * (len(line) > MAX_LINE)
    return f"{number}\t{_shown(line[:MAX_LINE])}{cut}"


def _shown(text: str) -> str:
    return UNDECODED.sub("\ufffd", text).replace("\0", "\ufffd")


def _declares_legacy(text: str) -> bool:
    """Whether a Python or XML header names an encoding from before Unicode."""
    declared = DECLARATION.match(text[:500])
    try:
        return bool(declared and not codecs.lookup(declared[1]).name.startswith("utf"))
    except LookupError:
        return False


def _error_handler(codec: str) -> str:
    return "surrogateescape" if codec == "utf-8" else "surrogatepass"
