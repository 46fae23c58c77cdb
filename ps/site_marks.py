"""What a controller tells a server beyond version 1's fields. It rides in `notes`, which any server takes."""

from dataclasses import dataclass

from .messages import MAX_NOTES, Description

DATA_CHANGED = "its data has changed since this run began"
_PREFIX = "risfleet:"
_DIGEST = _PREFIX + "data="
_PIECES = _PREFIX + "pieces"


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
    marks += [_PIECES] * takes_pieces
    return description.model_copy(update={"notes": (*description.notes[: MAX_NOTES - len(marks)], *marks)})


def unmarked(description: Description) -> tuple[Description, DataMark, bool]:
    """The description with only the notes for people, its data's mark, and whether it takes pieces."""
    notes = description.notes
    digest = next((note.removeprefix(_DIGEST) for note in notes if note.startswith(_DIGEST)), None)
    plain = description.model_copy(update={"notes": tuple(n for n in notes if not n.startswith(_PREFIX))})
    return plain, DataMark(description.train_samples, description.test_samples, digest), _PIECES in notes
