"""What masking catches and what it spoils: `python -m benchmarks.masking`. `--show` lists each mistake."""

import random
import re
import string
import sys
import tempfile
import tomllib
from functools import partial
from itertools import product
from pathlib import Path

from bot.chat.secret_rules import SecretRules
from bot.chat.snapshot import SharedTurn, build_snapshot
from bot.config import Settings
from policies import mask_whole

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "hex": "0123456789abcdef",
    "alnum": ALNUM,
    "b64_": ALNUM + "+/",
    "upper": string.ascii_uppercase + "234567",
    "lower": string.ascii_lowercase,
    "digit": string.digits,
    "bech": "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L",
}
DRAWS = 5  # a case is caught only if it is caught with every generated secret
PIECE = 4  # characters of a secret that count as a leak


def filled(template, chance):
    """The text, and the secrets in it."""
    secrets = []

    def generate(match):
        prefix, _, kind = match[1].rpartition("|")
        if kind in ("odd", "plain"):
            middle = chance.choices(ALNUM, k=8) + chance.choices("$&!#%^*@" if kind == "odd" else ALNUM, k=3)
            secrets.append(f"K{''.join(chance.sample(middle, len(middle)))}7z")
        else:
            alphabet, length = re.fullmatch(r"(b64_|\D+)(\d+)", kind).groups()
            secrets.append("".join(chance.choices(ALPHABETS[alphabet], k=int(length))))
        return prefix + secrets[-1]

    return re.sub("«(.*?)»", generate, template), secrets


def leaks(masker, template):
    for draw in range(DRAWS):
        text, secrets = filled(template, random.Random(f"{draw}{template}"))
        shown = masker(text)
        pieces = (secret[n : n + PIECE] for secret in secrets for n in range(len(secret) - PIECE + 1))
        if any(piece in shown and piece not in template for piece in pieces):
            return True
    return False


def shared(text, rules=None):
    known = rules.secrets_in(text) if rules else ()
    return build_snapshot("", [SharedTurn("A", [], text)], known)["turns"][0]["answer"]


def main():
    sets = tomllib.loads(Path(__file__).with_name("masking_cases.toml").read_text(encoding="utf-8"))
    print("| Cases | Text | Secrets caught | Harmless texts spoiled |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as home:
        maskers = {
            "A share": partial(shared, rules=SecretRules(Settings(home=home))),
            "A share, without Kingfisher's rules": shared,
            "A receipt": partial(mask_whole, keep_commands=True),
        }
        for (title, cases), (name, masker) in product(sets.items(), maskers.items()):
            missed = [case for case in cases["secrets"] if leaks(masker, case)]
            spoiled = [case for case in cases["harmless"] if masker(case) != case]
            secret, harmless = len(cases["secrets"]), len(cases["harmless"])
            print(f"| {title} | {name} | {secret - len(missed)} of {secret} | {len(spoiled)} of {harmless} |")
            for label, mistakes in (("missed", missed), ("spoiled", spoiled)) if "--show" in sys.argv else ():
                print(*(f"  {label}: {case!r}" for case in mistakes), sep="\n")


if __name__ == "__main__":
    main()
