"""Names for the files that pass through a thread."""

import re
import unicodedata
from collections.abc import Collection
from itertools import count

MAX_NAME_BYTES = 200


def safe_name(name: str, taken: Collection[str] = ()) -> str:
    """A bare file name, near to the one given, that is no path or option and is not in `taken`."""
    name = re.split(r"[/\\]", unicodedata.normalize("NFC", name).rstrip("/\\"))[-1]
    name = "".join(" " if each.isspace() else each if each.isprintable() else "_" for each in name).strip()
    name = re.sub(r"^[-~]", "_", name) if name.strip(".") else "file"
    suffix = re.search(r"(?<=.)(?:\.tar)?\.[A-Za-z0-9]{1,10}$", name)
    stem, extension = (name[: suffix.start()], suffix[0]) if suffix else (name, "")
    stem = stem.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    used = {each.casefold() for each in taken}
    candidates = (f"{stem}{f'-{number}' if number > 1 else ''}{extension}" for number in count(1))
    return next(each for each in candidates if each.casefold() not in used)
