"""Inference of each directory level's role from the whole tree. Ambiguity is an error."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NoReturn

from fasbook.data.diagnostics import DatasetError
from fasbook.data.label_parsing import (
    ATTACK,
    BONA_FIDE,
    DEVICE_WORDS,
    INSTRUMENT_WORDS,
    SPECIES_WORDS,
    extract_significant_tokens,
    parse_label,
    parse_split,
    tokenize_name,
)

type Parts = tuple[str, ...]  # the directory names from the root to a file
type Roles = dict[Parts, list[str]]  # a role for each name

IGNORED, _UNKNOWN = "*", "?"
COLOR_WORDS = {"color", "colour", "rgb", "vis"}
_ROLE_WORDS = {
    "subject": {"subject", "subj", "person", "client", "user", "id", "p"},
    "copy": {
        "x",
        "px",
        "size",
        "scale",
        "crop",
        "cropped",
        "aligned",
        "resized",
        "original",
        "org",
    },
    "modality": COLOR_WORDS,
    "video": {"video", "vid", "clip", "take", "seq", "sequence"},
    "camera": {"cam", "camera", "webcam", "android"} | DEVICE_WORDS,
    "recording": {
        "session",
        "recording",
        "batch",
        "part",
        "fold",
        "day",
        "night",
        "light",
        "indoor",
        "outdoor",
    },
}
# A level whose names have only these words groups people or conditions.
_ATTRIBUTE_WORDS = {"male", "female", "males", "females", "man", "woman", "men", "women", "adult"}
_ATTRIBUTE_WORDS |= {"child", "young", "old", "new", "glasses", "with", "without", "no", "normal"}
_ATTRIBUTE_WORDS |= {"bright", "dark", "dim", "light", "morning", "afternoon", "evening", "night"}
_ATTRIBUTE_WORDS |= {"front", "frontal", "side", "profile", "left", "right", "near", "far", "high"}
_ATTRIBUTE_WORDS |= {"low", "medium", "quality", "easy", "hard", "home", "office"}
_BINARY_PAIRS = [("0", "1"), ("negative", "positive"), ("neg", "pos"), ("false", "true")]
_BINARY_PAIRS += [("no", "yes"), ("f", "t"), ("n", "y")]
_DATE = re.compile(r"20\d\d[-_.][01]\d([-_.]\d\d)?|(\d\d[-_.]){2}20\d\d|20\d\d[01]\d[0-3]\d")
_MAX_SMALL_LEVEL_NAMES = 3
_MIN_COPIED_FILES = 4
_MIN_CROP_PIXELS = 32  # a smaller number is a subject's


def infer_roles(
    stems: Mapping[Parts, list[str]], bona_fide: str | None, root_label: str | None
) -> Roles:
    """Return the role of each level of each directory that has a class.

    ``stems`` has the file names in each directory, and ``root_label`` is the class that the root's
    own name denotes. The label and split levels are identified by their words, and the others by
    comparing the names in the two classes.
    """
    roles = {parts: [_UNKNOWN] * len(parts) for parts in stems}
    labels = _assign_labels(roles, bona_fide, root_label)
    roles = {parts: roles[parts] for parts in labels}
    _validate_labels(roles, labels)
    _assign_splits(roles)
    _assign_other_roles(roles, labels)
    _reject_subjects_in_species(roles, labels)
    _reject_possible_copies(roles, labels, stems)
    return roles


def resolve_label(name: str, bona_fide: str | None) -> str | None:
    """Return the class of a name at the label level. With ``bona_fide``, the default is attack."""
    if bona_fide is not None and name.casefold() == bona_fide.casefold():
        return BONA_FIDE
    return parse_label(name, strict=False) or (None if bona_fide is None else ATTACK)


def _raise_ambiguity(question: str, layouts: str, names: Iterable[str]) -> NoReturn:
    raise DatasetError(
        f"The layout is ambiguous: {question} State it with --layout (layout= in Python), such as "
        f"{layouts}.",
        sorted(names),
    )


def _get_levels(roles: Roles) -> dict[int, set[str]]:
    """Return the directory names at each depth."""
    levels = defaultdict(set)
    for parts in roles:
        for depth, name in enumerate(parts):
            levels[depth].add(name)
    return levels


def _is_binary_level(names: set[str]) -> bool:
    """Return whether ``names`` are two that differ only as 0 and 1, or no and yes, do."""
    tokens = [set(tokenize_name(name)) for name in names]
    return len(tokens) == 2 and tuple(sorted(tokens[0] ^ tokens[1])) in _BINARY_PAIRS


def _assign_labels(roles: Roles, bona_fide: str | None, root_label: str | None) -> dict[Parts, str]:
    """Mark the outermost level with both classes, and return the class of each directory."""
    labels: dict[Parts, str] = {}
    levels = _get_levels(roles)
    parsed = {name: parse_label(name, strict=False) for name in set().union(*levels.values())}
    class_depths = [d for d in levels if {BONA_FIDE, ATTACK} <= {parsed[x] for x in levels[d]}]

    def contradicts_class_words(depth: int) -> bool:
        return depth not in class_depths and any(
            parsed[parts[other]] not in (None, resolve_label(parts[depth], bona_fide))
            for parts in roles
            for other in class_depths[:1]
            if max(depth, other) < len(parts)
        )

    def assign(depth: int, label_of: Mapping[str, str | None]) -> None:
        for parts, row in roles.items():
            if parts not in labels and depth < len(parts) and (label := label_of[parts[depth]]):
                labels[parts], row[depth] = label, "label"

    # Subjects may be numbered like the classes, which are the level with the fewest names.
    candidates = sorted(
        (len(names), depth)
        for depth, names in levels.items()
        if bona_fide is not None and bona_fide.casefold() in map(str.casefold, names)
        if not contradicts_class_words(depth)
    )
    if len(candidates) > 1 and candidates[0][0] == candidates[1][0]:
        _raise_ambiguity("which level has the classes?", '"{subject}/{label}"', [str(bona_fide)])
    for _, depth in candidates[:1]:
        assign(depth, {name: resolve_label(name, bona_fide) for name in levels[depth]})
        return labels

    for depth in class_depths:
        assign(depth, parsed)
    if not labels and (names := next(filter(_is_binary_level, levels.values()), set())):
        question = "if two directories are the classes, which is bona fide (--bona-fide NAME)?"
        _raise_ambiguity(question, '"{label}" or "{subject}"', names)
    if not labels and root_label:
        return dict.fromkeys(roles, root_label)
    for label_of in ({name: parse_label(name) for name in parsed}, parsed):
        for depth in levels:
            assign(depth, label_of)
    if not labels and not {"0", "1"} <= parsed.keys():
        raise DatasetError(
            "The directory is not a known benchmark, and has no class directories or manifest.csv. "
            "Call the directories real and fake, name the bona fide one with --bona-fide NAME "
            "(and its level with --layout), or pass a CSV file with the columns path and label."
        )
    if len(set(labels.values())) < 2 and (unlabeled := roles.keys() - labels.keys() - {()}):
        raise DatasetError(
            "The class directories are ambiguous: which is bona fide? Specify --bona-fide NAME "
            "(bona_fide= in Python) and if necessary --layout, or call them real and fake.",
            sorted(map("/".join, unlabeled)),
        )
    return labels


def _validate_labels(roles: Roles, labels: Mapping[Parts, str]) -> None:
    """Reject a class directory inside the other class, and class names that include subjects."""
    extra_words: dict[str, set[str]] = {BONA_FIDE: set(), ATTACK: set()}
    for parts, label in labels.items():
        depth = roles[parts].index("label") if "label" in roles[parts] else -1
        for name in parts[depth + 1 :]:
            # Under a bona fide directory, "mask" is a live person who wears one.
            is_species = SPECIES_WORDS.intersection(extract_significant_tokens(name))
            if parse_label(name) not in (None, label) and not is_species:
                question = "which of two nested class directories gives the class?"
                _raise_ambiguity(question, '"{label}/*"', ["/".join(parts)])
        words = extract_significant_tokens(parts[depth]) if depth >= 0 else []
        extra_words[label].add("_".join(w for w in words if not (parse_label(w) or parse_split(w))))
    if len(shared := extra_words[BONA_FIDE] & extra_words[ATTACK] - {""}) > 1:
        _raise_ambiguity("what else do the class names denote?", '"{subject}_{label}"', shared)


def _assign_splits(roles: Roles) -> None:
    """Mark the split level, which every directory must have if any does."""
    names = {name for parts in roles for name in parts}
    for strict in (False, True):
        split_of = {name: parse_split(name, strict=strict) for name in names}
        splits = {parts: {split_of[name] for name in parts} - {None} for parts in roles}
        invalid = ["/".join(parts) for parts in roles if len(splits[parts]) != 1]
        # One inexact match, such as "test_user", is not evidence of splits.
        if len(set().union(*splits.values())) < (1 if strict else 2):
            continue
        if not invalid:
            for parts, row in roles.items():
                depth, *repeats = (depth for depth, name in enumerate(parts) if split_of[name])
                for index in repeats:
                    row[index] = IGNORED if row[index] == _UNKNOWN else row[index]
                row[depth] = "split,label" if row[depth] == "label" else "split"
            return
        if strict or not all(any(map(parse_split, parts)) for parts in roles):
            question = "some files are in exactly one split directory and some are not."
            _raise_ambiguity(question, '"{split}/{label}" or "{label}/{subject}"', invalid)
    for names in _get_levels(roles).values():
        # "test_user" and "Sandoval" are people.
        has_split_word = {
            bool(parse_split(re.sub(r"(?i)(?<=[a-z]{2})(val|dev)\b", "", name), strict=False))
            and _ROLE_WORDS["subject"].isdisjoint(tokenize_name(name))
            for name in names
        }
        if has_split_word == {True, False} and len(names) <= _MAX_SMALL_LEVEL_NAMES:
            question = "which splits are these, if any? Name splits train, dev and test."
            _raise_ambiguity(question, '"{subject}/{label}" or "*/{label}"', names)


def _assign_other_roles(roles: Roles, labels: Mapping[Parts, str]) -> None:
    """Resolve the remaining levels in each branch: the directories of one class and shape."""
    branches: dict[tuple[str, ...], list[Parts]] = defaultdict(list)
    constants = set.intersection(*map(set, roles))
    for parts, row in roles.items():
        for depth, name in enumerate(parts):
            if row[depth] == _UNKNOWN and (
                name in constants or not extract_significant_tokens(name)
            ):
                is_species = labels[parts] == ATTACK and name.casefold() in ("photo", "video")
                row[depth] = "species" if is_species and "label" in row[:depth] else IGNORED
        branches[labels[parts], *row].append(parts)
    levels = {
        (key, depth): {parts[depth].casefold(): parts[depth] for parts in members}
        for key, members in branches.items()
        for depth, role in enumerate(key[1:])
        if role == _UNKNOWN
    }
    by_class: dict[str, set[str]] = {BONA_FIDE: set(), ATTACK: set()}
    for (key, _), names in levels.items():
        by_class[key[0]].update(names)
    shared = by_class[BONA_FIDE] & by_class[ATTACK]
    subject_names = shared & {name for names in levels.values() if len(names) > 1 for name in names}
    # One name in each class, as in real/originals and fake/recaptures, is not a level of subjects.
    has_subjects = (
        shared
        or max(map(len, by_class.values())) > 1
        or any("split" in role for key in branches for role in key)
    )

    bona_fide_count = 0  # of the levels that no word identifies
    for key in sorted(branches, key=lambda key: key[0] == ATTACK):
        names_at = {d: levels[key, d] for d, role in enumerate(key[1:]) if role == _UNKNOWN}
        resolved = {d: _match_role(names, key[0], shared) for d, names in names_at.items()}
        ranks = {
            depth: (
                role == "subject",
                bool(subject_names & {*names}),
                len(names) > 1,
                bool(shared & {*names}),
            )
            for depth, role in resolved.items()
            if role in ("subject", _UNKNOWN) and has_subjects and (names := names_at[depth])
        }
        best_rank: tuple = max(ranks.values(), default=())
        best = [depth for depth in ranks if ranks[depth] == best_rank]
        examples = [min(names_at[depth].values()) for depth in best]
        if len(best) > 1 and any(best_rank):
            _raise_ambiguity("which level has the subjects?", '"{label}/{subject}/*"', examples)
        if key[0] == BONA_FIDE:
            bona_fide_count = max(bona_fide_count, len(ranks))
        elif best and not best_rank[0] and not bona_fide_count and BONA_FIDE in labels.values():
            question = "are the attack subdirectories subjects, species or videos?"
            _raise_ambiguity(question, '"{label}/{species}" or "{label}/{subject}"', examples)
        for depth, role in resolved.items():
            if depth in ranks and best == [depth]:
                role = "subject"
            elif role in ("subject", _UNKNOWN):
                # Only attacks have a species level, and its names recur, unlike those of videos.
                recurs = len(names_at[depth]) < max(len(branches[key]), 2)
                is_extra = key[0] == ATTACK and len(ranks) > bona_fide_count
                role = "species" if is_extra and recurs and not ranks[depth][3] else IGNORED
            for parts in branches[key]:
                roles[parts][depth] = role


def _match_role(names: Mapping[str, str], label: str, shared: set[str]) -> str:
    """Return the role that the words of a level's names, keyed by their case folding, denote."""
    instruments = {
        key
        for key, name in names.items()
        if INSTRUMENT_WORDS.intersection(tokenize_name(name) + extract_significant_tokens(name))
    }
    if label == ATTACK and instruments - shared:
        if shared & names.keys() - instruments:
            _raise_ambiguity("is a level subjects or species?", '"{label}/{subject}"', instruments)
        return "species"
    if all(_ATTRIBUTE_WORDS.issuperset(tokenize_name(name) or [name]) for name in names.values()):
        return IGNORED
    # Many numbers of eight digits may be subjects' identifiers.
    is_small = len(names) <= _MAX_SMALL_LEVEL_NAMES
    if all(_DATE.fullmatch(name) and (is_small or not name.isdigit()) for name in names):
        return "recording"
    tokens = [[word for word in tokenize_name(name) if word.isalpha()] for name in names.values()]
    common = set(tokens[0]).intersection(*tokens)
    distinct = [
        {next(word for word in words if word not in common)} if {*words} - common else common
        for words in tokens
    ]
    for role, words in _ROLE_WORDS.items():
        # "cam_front" and "lab_cam2" are cameras, but "ann_cam" is a subject.
        if all(words & {*name[:1]} for name in tokens) or all(words & name for name in distinct):
            return role
    if instruments == names.keys():
        return "species" if label == ATTACK else IGNORED
    is_class_name = all(parse_label(name, strict=False) for name in names.values())
    return IGNORED if is_class_name and len(names) == 1 else _UNKNOWN


def _reject_subjects_in_species(roles: Roles, labels: Mapping[Parts, str]) -> None:
    """Reject attack directories such as "ann_phone" beside a subject "ann": pages show species."""
    # The only subject of a class has the role IGNORED.
    subjects = {
        name
        for parts, row in roles.items()
        if labels[parts] == BONA_FIDE
        for role, name in zip(row, parts, strict=True)
        if role in ("subject", IGNORED) and extract_significant_tokens(name)
        if role == "subject" or _match_role({name: name}, BONA_FIDE, set()) == _UNKNOWN
    }
    tokens = [set(tokenize_name(name)) - INSTRUMENT_WORDS for name in subjects]
    common = set.intersection(*tokens) if len(tokens) > 1 else set()
    identifiers = [words - common for words in tokens if words - common]
    species_names = {
        name
        for parts, row in roles.items()
        if labels[parts] == ATTACK and subjects.isdisjoint(parts)
        for role, name in zip(row, parts, strict=True)
        if role.endswith(("species", "label"))
    }
    for name in sorted(species_names):
        if any(map(set(tokenize_name(name)).issuperset, identifiers)):
            layouts = '"{bona_fide}/{subject} | {attack}/{subject}_{species} | {attack}_{subject}"'
            _raise_ambiguity("which part of an attack's name is the subject?", layouts, [name])


def _reject_possible_copies(
    roles: Roles, labels: Mapping[Parts, str], stems: Mapping[Parts, list[str]]
) -> None:
    """Reject "subjects" that all have the same files, numbered through both classes."""
    files: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for parts, row in roles.items():
        if "subject" in row:
            keys = ([w for w in tokenize_name(stem) if w.isdigit()] for stem in stems[parts])
            files[parts[row.index("subject")]].update((labels[parts], "_".join(k)) for k in keys)
    first = next(iter(files.values()), set())
    if (
        len(files) > 1
        and all(other == first for other in files.values())
        and len({number for _, number in first}) == len(first) >= _MIN_COPIED_FILES
        and len({label for label, _ in first}) == 2
        and not any(name.isdecimal() and int(name) < _MIN_CROP_PIXELS for name in files)
        and _match_role({name: name for name in files}, BONA_FIDE, set()) != "subject"
    ):
        question = "directories have the same file names. Are they subjects, or copies?"
        _raise_ambiguity(question, '"{subject}/{label}" or "{copy}/{label}"', files)
