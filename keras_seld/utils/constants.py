"""Units and limits that hold throughout the package."""

SOUND_SPEED = 343.0
"""In metres per second."""

SAMPLE_RATE = 24_000
"""In Hz: that of the DCASE datasets, of synthesised scenes, and of the default features."""

LABEL_FRAMES_PER_SECOND = 10
FRAMES_PER_LABEL = 5
"""How many feature frames (20 ms) one label frame (100 ms) holds."""

LABEL_FRAME_SAMPLES = SAMPLE_RATE // LABEL_FRAMES_PER_SECOND

MAX_LABEL_FRAMES = 7 * 24 * 3600 * LABEL_FRAMES_PER_SECOND
MAX_CLASSES = 1000
MAX_TRACKS = 6
MAX_CAPSULES = 16
MAX_FILE_CHANNELS = 256
MAX_SMOOTHING_FRAMES = 50
MAX_WINDOW_SECONDS = 120

CLASSES_FILE = "classes.txt"
CLIPS_SUFFIX = ".clips"
"""Ends the name of the folder in which `predict` puts a recording's clips."""

AUDIO_SUFFIXES = frozenset(
    {".aif", ".aiff", ".amb", ".bw64", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".rf64"}
    | {".w64", ".wav", ".wave"}
)
