"""Finding recordings that hold the same audio, whatever their files are called or encoded as."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from keras_seld.datasets.cache import CachedAudio, excerpt_digest
from keras_seld.datasets.layouts import Recording
from keras_seld.utils.errors import SELDError


def find_copies(
    loaded: Mapping[Recording, CachedAudio],
    unread: Sequence[Recording],
    load: Callable[[Recording], CachedAudio | SELDError],
) -> list[list[Recording]]:
    """Groups of recordings with equal features, of which one at least is `loaded`.

    An unread recording is loaded only if a few short excerpts of it equal those of a loaded one.
    """
    copies = defaultdict(list)
    for recording, audio in loaded.items():
        if not audio.silent:
            copies[audio.digest].append(recording)
    excerpts = {audio.excerpt_digest for audio in loaded.values()}
    for recording in unread:
        with suppress(SELDError):  # its faults are reported by whatever reads its split
            suspect = load(recording) if excerpt_digest(recording.audio) in excerpts else None
            if isinstance(suspect, CachedAudio) and suspect.digest in copies:
                copies[suspect.digest].append(recording)
    return [group for group in copies.values() if len(group) > 1]
