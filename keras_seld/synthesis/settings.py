"""What the scenes are like. docs/synthesis.md explains each setting."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from keras_seld.audio.microphones import Array
from keras_seld.utils.settings import Amount, Count, Fraction, Probability, Settings


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound must come first")
    return bounds


Decibels = Annotated[float, Field(ge=-120, le=120)]
Elevation = Annotated[float, Field(ge=-85, le=85)]
Seconds = Annotated[float, Field(ge=0.05, le=3)]


class SceneSettings(Settings):
    duration_minutes: Annotated[float, Field(gt=0, le=60_000)] = 60.0
    validation_share: Fraction = 0.1
    test_share: Fraction = 0.1
    seed: Annotated[int, Field(ge=0)] = 0
    array: Array = None
    a_format_share: Probability = 0.0
    label_format: Literal["polar", "polar-distance"] = "polar-distance"
    scene_seconds: Annotated[int, Field(ge=1, le=600)] = 60
    scenes_per_room: Count = 1
    most_overlap: Annotated[int, Field(ge=1, le=10)] = 3
    sparse_share: Probability = 0.0
    moving_share: Probability = 0.3
    interferers_per_minute: Annotated[float, Field(ge=0, le=200)] = 4.0
    interferer_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_ascending)] = (-25.0, 0.0)
    speech_class: str | None = None
    speech_share: Probability = 0.1
    colouring_db: Annotated[Amount, Field(le=20)] = 0.0
    speed_change: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    level_spread_db: Annotated[Amount, Field(le=40)] = 6.0
    falloff: bool = True
    snr_db: Annotated[tuple[Decibels, Decibels], AfterValidator(_ascending)] = (8.0, 35.0)
    rt60_seconds: Annotated[tuple[Seconds, Seconds], AfterValidator(_ascending)] = (0.2, 0.9)
    elevation_degrees: Annotated[tuple[Elevation, Elevation], AfterValidator(_ascending)] = (
        -45,
        45,
    )

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("validation_share and test_share leave nothing to train on")
        if self.array and self.a_format_share:
            raise ValueError("a_format_share is for ambisonic scenes, not for those of an array")
        return self
