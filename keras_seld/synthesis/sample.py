"""A short generated recording, with which a newcomer can try the commands."""

from pathlib import Path

import numpy as np

from keras_seld.audio.microphones import AMBIX
from keras_seld.synthesis.backgrounds import render_background
from keras_seld.synthesis.generated import BUILT_IN_SOUNDS
from keras_seld.synthesis.settings import SceneSettings
from keras_seld.synthesis.shoebox import Shoebox
from keras_seld.synthesis.sounds import Sound, encode_wav
from keras_seld.synthesis.voices import babble
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, SAMPLE_RATE
from keras_seld.utils.errors import SELDError
from keras_seld.utils.files import atomic_output
from keras_seld.utils.geometry import to_polar

_SECONDS = 14
_SCORE = (  # the onset in seconds, the sound, its seed, and its speed in degrees a second
    (0.5, "voice", 1, 0),
    (3.0, "voice", 7, -15),
    (9.0, "knock", 1, 0),
    (11.0, "bird", 9, 0),
)


def write_sample(path: Path) -> str:
    """Write wordless voices and two other sounds in a simulated room, and say what is where."""
    room = Shoebox((0,), SceneSettings(rt60_seconds=(0.35, 0.35), distance_metres=(1, 2)))
    samples = _SECONDS * SAMPLE_RATE
    audio = 0.03 * render_background((), AMBIX, samples, np.random.default_rng(0))
    lines = [f"{path}: {_SECONDS} s of generated sounds in a simulated room, as AmbiX"]
    for onset, name, seed, speed in _SCORE:
        rng = np.random.default_rng(seed)
        sound = Sound.of(BUILT_IN_SOUNDS.get(name, babble)(rng))
        rendered, directions, _ = room.render(sound, rng, speed)
        place = audio[:, round(onset * SAMPLE_RATE) :][:, : rendered.shape[1]]
        place += rendered[:, : place.shape[1]]
        offset = onset + len(directions) / LABEL_FRAMES_PER_SECOND
        azimuths = dict.fromkeys(f"{angle:.0f}°" for angle in to_polar(directions[[0, -1]])[0])
        lines.append(f"{onset:4.1f} to {offset:4.1f} s: {name}, azimuth {' to '.join(azimuths)}")
    content = encode_wav(0.5 * audio.T / np.abs(audio).max(), SAMPLE_RATE)
    if path.exists() and (path.stat().st_size != len(content) or path.read_bytes() != content):
        raise SELDError(f"{path}: is already there, and is never replaced; choose another name")
    with atomic_output(path) as draft:
        draft.write_bytes(content)
    return "\n".join(lines)
