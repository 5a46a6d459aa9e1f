"""One model or several, as a single function from windows of audio to smoothed tracks."""

from collections.abc import Sequence

import numpy as np

from keras_seld.audio.microphones import Channels, Microphone, Tetrahedral, as_microphone
from keras_seld.inference.runners import Model, Runner, open_runner
from keras_seld.labels.classes import class_positions
from keras_seld.labels.tracks import align_tracks, rotate_tracks, smooth_tracks
from keras_seld.utils.constants import MAX_SMOOTHING_FRAMES
from keras_seld.utils.errors import SELDError

_MUST_AGREE = ("tracks", "window_label_frames", "sample_rate", "distance")


class Ensemble:
    """`Predictor` explains the arguments.

    Attributes:
        info, device_rate: Those of the first model.
        thresholds: The length above which a track is active: one, or one for each class.
    """

    def __init__(
        self,
        model: "Model | Sequence[Model]",
        *,
        threshold: float | None,
        smoothing_frames: int | None,
        swaps: bool = False,
    ) -> None:
        if threshold is not None and not 0 < threshold < 2:
            raise SELDError(f"the threshold must lie between 0 and 2, not {threshold}")
        if smoothing_frames is not None and not 0 <= smoothing_frames <= MAX_SMOOTHING_FRAMES:
            raise SELDError(
                f"smoothing must be 0 to {MAX_SMOOTHING_FRAMES} frames, not {smoothing_frames}"
            )
        models = model if isinstance(model, list | tuple) else [model]
        if not models:
            raise SELDError("the ensemble is empty")
        runners = [open_runner(member) for member in models]
        self.info, self.device_rate = runners[0].info, runners[0].device_rate
        self.input_microphone, self.layout = runners[0].input_microphone, self.info.layout
        self._members = [(runner, self._class_order(runner)) for runner in runners]
        own = np.mean([np.take(r.info.thresholds, order) for r, order in self._members], axis=0)
        self.thresholds = own if threshold is None else threshold
        self._smoothing = (
            self.info.smoothing_frames if smoothing_frames is None else smoothing_frames
        )
        self._swaps = self.input_microphone.channel_swaps[: None if swaps else 1]

    def declared(self, channels: Channels | Microphone | None) -> Microphone | None:
        """The microphone that the user names, once it is clear that the model can take it.

        "mic" and "tetrahedral" mean the model's own device, if it was made for such a one.
        """
        if channels is None:
            return None
        if channels == "tetrahedral" and isinstance(self.info.microphone, Tetrahedral):
            return self.info.microphone
        microphone = as_microphone(channels, self.input_microphone.array)
        self.input_microphone.require_convertible(microphone)
        return microphone

    def tracks(self, waveform: np.ndarray, starts: Sequence[int]) -> np.ndarray:
        """The tracks of the windows that start at these label frames of the waveform."""
        total = None
        for index, swap in enumerate(self._swaps):
            swapped = waveform @ swap.matrix.T if index else waveform
            for runner, order in self._members:
                output = runner.run(swapped, starts)
                if not np.isfinite(output).all():
                    raise SELDError("the model gave NaN or infinite values; its weights are broken")
                tracks = self.layout.split(output)
                tracks = rotate_tracks(tracks[:, :, order], swap.rotation.T)
                total = tracks if total is None else total + align_tracks(tracks, total)
        assert total is not None
        return smooth_tracks(total / (len(self._swaps) * len(self._members)), self._smoothing)

    def _class_order(self, runner: Runner) -> np.ndarray:
        for key in _MUST_AGREE:
            if getattr(runner.info, key) != getattr(self.info, key):
                raise SELDError(f"the models of an ensemble must have the same {key}")
        ours, theirs = self.input_microphone.array, runner.input_microphone.array
        if not (ours.same_device(theirs) if ours and theirs else ours is theirs):
            raise SELDError("the models of an ensemble must be for the same microphone")
        if len(runner.info.classes) != len(self.info.classes):
            raise SELDError("the models of an ensemble must have the same classes")
        return class_positions(self.info.classes, runner.info.classes, owner="the first model")
