"""What the scenes are like. docs/synthesis.md explains each setting."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from keras_seld.audio.channels import Array, ChannelsSetting, as_microphone
from keras_seld.audio.microphones import AMBIX, MicArray, Microphone
from keras_seld.datasets.layouts import Split
from keras_seld.utils.constants import SAMPLE_RATE
from keras_seld.utils.settings import Amount, Count, Fraction, Probability, Settings


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


Decibels = Annotated[float, Field(ge=-120, le=120)]
Elevation = Annotated[float, Field(ge=-85, le=85)]
Metres = Annotated[float, Field(ge=0.2, le=15)]
Seconds = Annotated[float, Field(ge=0.05, le=3)]


class SceneSettings(Settings):
    """What the scenes of `synthesize` are like. It takes each of these as a keyword.

    Args:
        duration_minutes: The duration of all splits together. Defaults to 60.
        validation_share: The fraction of the clips, the rooms and the time that goes to
            validation. Defaults to 0.1.
        test_share: The fraction that goes to the test split. Defaults to 0.1.
        seed: The same seed gives the same dataset. Defaults to 0.
        channels: The microphone to render, as `keras_seld.microphone` takes it. Measured rooms
            must be of it. Defaults to ambisonics, which is always written as AmbiX.
        array: `"mic"` or a `MicArray`, as a config gives it. It is the same as `channels`.
        random_array_share: The fraction of the scenes that are each rendered for a new random
            array, with small errors. Defaults to 0.
        imperfect_share: The fraction of the scenes whose microphone has errors, and whose
            simulated room has furniture and sources that face away. Defaults to 0.
        a_format_share: The fraction of the scenes that are rendered for DCASE's tetrahedron and
            converted to ambisonics. Defaults to 0.
        label_format: `"polar-distance"`, which is the default, or `"polar"` for no distances.
        scene_seconds: The length of a scene, a whole number. Defaults to 60.
        scenes_per_room: How many scenes play in each simulated room. Defaults to 1.
        most_overlap: The highest polyphony, or the most events that sound at once. Defaults to 3.
        sparse_share: The fraction of the scenes that have no overlap, and pauses three times as
            long. Defaults to 0.
        empty_share: The fraction of the scenes that have no events at all. Defaults to 0.
        class_weights: How often each named class is drawn, beside those with the default of 1.
        long_share: The fraction of the events that go on for several clips from one place, with
            short pauses, as talk and music do. Defaults to 0.
        moving_share: The fraction of the sounds over a second long that move. Defaults to 0.3.
        interferers_per_minute: The mean rate of sounds of no class. Defaults to 4.
        interferer_db: The bounds of their level over that of the events. Defaults to `(-25, 0)`.
        speech_class: The name of a class that gets generated speech too. Defaults to `None`.
        speech_share: The fraction of all events that are then generated speech. Defaults to 0.1.
        other_class: The name of a class that gets generated sounds of every kind too.
        other_share: The fraction of that class's events that are then generated. Defaults to 0.3.
        narrow_band_share: The fraction of the sounds that lose all above 4 to 8 kHz. Above 0, most
            clips that have no treble are also given some. Defaults to 0.
        colouring_db: The standard deviation of a random gain that each sound gets in each octave.
            Defaults to 0.
        speed_change: The largest random change of a clip's speed and pitch, as a fraction.
            Defaults to 0.
        level_spread_db: How far the level of an event may lie from the common one. Defaults to 6.
        falloff: Whether the level falls by 6 dB as the distance doubles. Defaults to `True`.
        snr_db: The bounds of the common level over the background. Defaults to `(8, 35)`.
        recorded_noise_share: The fraction of the scenes whose background is a `noise` recording,
            if there are any. Defaults to 1.
        directional_noise_share: The fraction of the scenes in which part of the background comes
            from one or two places, and is low and a little unsteady, like ventilation. Defaults
            to 0.
        distance_metres: The bounds of a source's distance in simulated rooms. Defaults to
            `(0.6, 4)`.
        rt60_seconds: The bounds of a simulated room's reverberation time. Defaults to `(0.2, 0.9)`.
        elevation_degrees: The bounds of the elevation in simulated rooms. Defaults to `(-45, 45)`.

    Raises:
        ValueError: If a key is unknown, a value is out of its range, or no training data is left.

    Example:
        >>> settings = keras_seld.SceneSettings(duration_minutes=0.1, test_share=0, most_overlap=1)
        >>> list(keras_seld.synthesize("sounds", "scenes", **dict(settings)).minutes)
        ['train', 'validation']
    """

    duration_minutes: Annotated[float, Field(gt=0, le=60_000)] = 60.0
    validation_share: Fraction = 0.1
    test_share: Fraction = 0.1
    seed: Annotated[int, Field(ge=0)] = 0
    channels: ChannelsSetting | None = None
    array: Array = None
    random_array_share: Probability = 0.0
    imperfect_share: Probability = 0.0
    a_format_share: Probability = 0.0
    label_format: Literal["polar", "polar-distance"] = "polar-distance"
    scene_seconds: Annotated[int, Field(ge=1, le=600)] = 60
    scenes_per_room: Count = 1
    most_overlap: Annotated[int, Field(ge=1, le=10)] = 3
    sparse_share: Probability = 0.0
    empty_share: Fraction = 0.0
    class_weights: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    long_share: Probability = 0.0
    moving_share: Probability = 0.3
    interferers_per_minute: Annotated[float, Field(ge=0, le=200)] = 4.0
    interferer_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_ascending)] = (-25.0, 0.0)
    speech_class: str | None = None
    speech_share: Probability = 0.1
    other_class: str | None = None
    other_share: Probability = 0.3
    narrow_band_share: Probability = 0.0
    colouring_db: Annotated[Amount, Field(le=20)] = 0.0
    speed_change: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    level_spread_db: Annotated[Amount, Field(le=40)] = 6.0
    falloff: bool = True
    snr_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_ascending)] = (8.0, 35.0)
    recorded_noise_share: Probability = 1.0
    directional_noise_share: Probability = 0.0
    distance_metres: Annotated[tuple[Metres, Metres], AfterValidator(_ascending)] = (0.6, 4.0)
    rt60_seconds: Annotated[tuple[Seconds, Seconds], AfterValidator(_ascending)] = (0.2, 0.9)
    elevation_degrees: Annotated[tuple[Elevation, Elevation], AfterValidator(_ascending)] = (
        -45,
        45,
    )

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave nothing to train on")
        if self.array and self.channels:
            raise ValueError("give `channels` or `array`, not both")
        if self.rendered_array and (self.a_format_share or self.random_array_share):
            raise ValueError("a_format_share and random_array_share are for ambisonic scenes")
        if self.a_format_share + self.random_array_share > 1:
            raise ValueError("a_format_share and random_array_share add up to more than 1")
        return self

    @property
    def recording_microphone(self) -> Microphone:
        """The format of measured responses and spatial noise, unless their files say otherwise."""
        named = self.array or as_microphone(self.channels or AMBIX)
        return named.array or named

    @property
    def rendered_array(self) -> MicArray | None:
        """The capsules whose signals the scenes hold, or None for AmbiX."""
        array = self.recording_microphone.array
        return array and array.capsules_alone

    @property
    def microphone(self) -> Microphone:
        """The format of the scenes: the array, or else AmbiX."""
        return self.rendered_array or AMBIX

    @property
    def sample_rate(self) -> int:
        """The rate in Hz at which the scenes are written."""
        return self.rendered_array.sample_rate if self.rendered_array else SAMPLE_RATE

    @property
    def split_fractions(self) -> dict[Split, float]:
        """The fraction of the dataset that each split gets, for those that get any."""
        fractions: dict[Split, float] = {
            "train": 1 - self.validation_share - self.test_share,
            "validation": self.validation_share,
            "test": self.test_share,
        }
        return {split: fraction for split, fraction in fractions.items() if fraction > 0}
