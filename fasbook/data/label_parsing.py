"""The words for classes, splits and species in directory names and table cells."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

BONA_FIDE, ATTACK = "bona_fide", "attack"
LIVE = "live"  # the species of every bona fide row
SPLITS = ("train", "dev", "test")

_BONA_FIDE_WORDS = {"bonafide", "real", "live", "living", "genuine", "client", "authentic"}
_ATTACK_WORDS = {"attack", "fake", "spoof", "spoofed", "spoofing", "imposter", "impostor"}
SPECIES_WORDS = {"print", "printed", "printout", "replay", "replayed", "mask"}
DEVICE_WORDS = {"ipad", "iphone", "laptop", "mobile", "phone", "tablet"}
INSTRUMENT_WORDS = {"cut", "cutout", "display", "monitor", "paper", "photo", "poster", "screen"}
INSTRUMENT_WORDS |= {"makeup", "mannequin", "silicone", "warped"} | SPECIES_WORDS | DEVICE_WORDS
# Beside a class word, these may invert it: "spoof free", "live=false".
_QUALIFIERS = {"no", "non", "not", "anti", "un", "free", "without", "false", "true", "yes", "neg"}
_QUALIFIERS |= {"none", "null", "negative", "absent", "missing", "off", "removed", "is", "has"}
_QUALIFIERS |= {"fail", "failed", "failure", "rejected"}
_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "development", "val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}
# A split word may be joined to another word: "valset", "DBTrain".
_SPLIT_TOKEN = re.compile(
    rf"({'|'.join(_SPLIT_WORDS)})(?:set|data|images)?|.+?(train|test|validation|val|dev)(?:ing)?"
)
_STOP_WORDS = {"access", "clip", "crop", "data", "dataset", "face", "file", "frame", "image", "img"}
_STOP_WORDS |= {"photo", "picture", "presentation", "raw", "release", "sample", "set", "video"}
_STOP_WORDS |= {"jpeg", "jpg", "png"}
_KNOWN_WORDS = _BONA_FIDE_WORDS | _ATTACK_WORDS | SPECIES_WORDS | _STOP_WORDS | set(_SPLIT_WORDS)


def tokenize_name(name: str) -> list[str]:
    """Return the lower-case words and numbers of a name: "ClientRaw_2" gives client, raw, 2."""
    if name[:1].isupper() and name[1:2].islower():
        name = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    name = re.sub(r"bona[\W_]*fide", "bonafide", name.casefold())
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"anti[\W_]*spoof", "antispoof", name))


def extract_significant_tokens(name: str) -> list[str]:
    """Return the tokens of a name, in the singular and without stop words such as "images"."""
    singular = (
        word[:-1] if word[-1] == "s" and word[:-1] in _KNOWN_WORDS else word
        for word in tokenize_name(name)
    )
    return [word for word in singular if word not in _STOP_WORDS]


def parse_label(name: str, *, strict: bool = True) -> str | None:
    """Return the class that ``name`` denotes, or ``None``.

    ``strict`` accepts only known words, as in "Real", "0_real" or "train_fakes". Otherwise names
    such as "print2" and "spoof_ipad" are accepted too.
    """
    tokens = extract_significant_tokens(name)
    if "".join(tokens) in ("notlive", "nonlive"):
        return ATTACK
    if tokens and tokens[0].isdigit():
        tokens = tokens[1:]
    unknown = set(tokens) - _KNOWN_WORDS
    is_person = re.search(r"client (id )?\d", " ".join(tokens))
    # In "live=F" the class word is a key, whose value may invert it. "label=live" is a class.
    key, *values = re.split(r"[=:]", name)
    is_key = values and not _KNOWN_WORDS.isdisjoint(extract_significant_tokens(key))
    if unknown and (strict or is_person or is_key or unknown & _QUALIFIERS):
        return None
    is_bona_fide = not _BONA_FIDE_WORDS.isdisjoint(tokens)
    if is_bona_fide == (not (_ATTACK_WORDS | SPECIES_WORDS).isdisjoint(tokens)):
        return None
    return BONA_FIDE if is_bona_fide else ATTACK


def parse_label_cell(cell: str) -> str | None:
    """Return the class of a table cell, whose only extra words are instruments and numbers."""
    words = set(filter(str.isalpha, extract_significant_tokens(re.sub(r"\d[dD]", "", cell))))
    extra_words = words - _KNOWN_WORDS - INSTRUMENT_WORDS - {"person", "human"}
    if extra_words or re.search(r"[\W_]0$", cell):  # "live 0" may mean not live
        return parse_label(cell)
    return parse_label(cell, strict=False)


def parse_species(name: str) -> str:
    """Return what an attack label adds to "attack": "Print attacks" gives print, "fake" ""."""
    if parse_label(name, strict=False) != ATTACK:
        return ""
    tokens = extract_significant_tokens(name)
    if parse_label(name) and SPECIES_WORDS.isdisjoint(tokens):
        return "_".join(word for word in tokenize_name(name) if word in ("photo", "video"))
    return "_".join(word for word in tokens if word not in _ATTACK_WORDS | _SPLIT_WORDS.keys())


def parse_split(name: str, *, strict: bool = True) -> str | None:
    """Return the split that ``name`` denotes, or ``None``. ``strict`` is as in `parse_label`."""
    tokens = extract_significant_tokens(name)
    if strict and not _KNOWN_WORDS.issuperset(tokens):
        return None
    matches = filter(None, map(_SPLIT_TOKEN.fullmatch, tokens))
    splits = {_SPLIT_WORDS[match[1] or match[2]] for match in matches}
    return splits.pop() if len(splits) == 1 else None


def canonicalize_names(names: Iterable[str]) -> dict[str, str]:
    """Map names that differ only in letter case or Unicode normalization to the most frequent.

    Otherwise "Ann" and "ann" would be two subjects, and could be in different splits.
    """
    canonical: dict[str, str] = {}
    composed = {
        name: unicodedata.normalize("NFC", name) for name, _ in Counter(names).most_common()
    }
    return {name: canonical.setdefault(text.casefold(), text) for name, text in composed.items()}
