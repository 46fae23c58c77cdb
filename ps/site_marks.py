"""What a controller tells a server beyond version 1's fields. It rides in `notes`, which any server takes."""

from dataclasses import dataclass

from .messages import MAX_NOTES, Description, Prepare

DATA_CHANGED = "its data has changed since this run began"
_PREFIX = "risfleet:"
_DIGEST = _PREFIX + "data="
PIECES = _PREFIX + "pieces"
_ALGORITHMS = _PREFIX + "algorithms"
_PACKED = _PREFIX + "packed"


@dataclass(frozen=True)
class DataMark:
    """What a site's data is known by. A controller need not give a digest."""

    train_samples: int
    test_samples: int
    digest: str | None = None

    def change_since(self, earlier: DataMark) -> str | None:
        """Other samples are split anew, so a run that went on would be tested on some that it trained on."""
        now, then = ((mark.train_samples, mark.test_samples) for mark in (self, earlier))
        if now != then:
            how = "it has {:,} + {:,} samples where it had {:,} + {:,}".format(*now, *then)
        elif self.digest and earlier.digest and self.digest != earlier.digest:
            how = "the content differs"
        else:
            return None
        return f"{DATA_CHANGED} ({how}); put it back, or start a new run"


def marked(description: Description, digest: str | None, takes_pieces: bool) -> Description:
    marks = [_DIGEST + digest] if digest else []
    marks += [PIECES] * takes_pieces + [_ALGORITHMS, _PACKED]
    return description.model_copy(update={"notes": (*description.notes[: MAX_NOTES - len(marks)], *marks)})


def unmarked(description: Description) -> tuple[Description, DataMark, frozenset[str]]:
    """The description with only the notes for people, its data's mark, and the extensions that it has."""
    notes = description.notes
    digest = next((note.removeprefix(_DIGEST) for note in notes if note.startswith(_DIGEST)), None)
    plain = description.model_copy(update={"notes": tuple(n for n in notes if not n.startswith(_PREFIX))})
    extensions = frozenset(notes) & {PIECES, _ALGORITHMS, _PACKED}
    return plain, DataMark(description.train_samples, description.test_samples, digest), extensions


def lack(extensions: frozenset[str], prepare: Prepare | None) -> str | None:
    """What a controller lacks for the run. One that ignores unknown keys would otherwise train wrongly."""
    if prepare and prepare.algorithm and _ALGORITHMS not in extensions:
        need, note = f"the local steps of {prepare.algorithm.partition('@')[0]}", _ALGORITHMS
        remedy = "another training.algorithm"
    elif prepare and prepare.update_bits and _PACKED not in extensions:
        need, note, remedy = f"updates of {prepare.update_bits} bits", _PACKED, "training.update_bits = 32"
    else:
        return None
    return f"the run needs {need}, and it lacks the extension {note}; upgrade it, or run with {remedy}"
