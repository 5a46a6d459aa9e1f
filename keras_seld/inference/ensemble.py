"""One model or several, as a single function from features to smoothed tracks."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_seld.audio.channels import Channels, as_setup
from keras_seld.audio.mic_setup import MicSetup
from keras_seld.audio.microphones import ChannelSwap, Microphone, Tetrahedral
from keras_seld.features import FeatureExtractor
from keras_seld.inference.runners import Model, Runner, open_runner
from keras_seld.inference.selection import ClassSelection
from keras_seld.labels.classes import class_positions
from keras_seld.labels.events import Events
from keras_seld.labels.tracker import EventTracker
from keras_seld.labels.tracks import align_tracks, fold_tracks, rotate_tracks, smooth_tracks
from keras_seld.utils.constants import LABEL_FRAMES_PER_SECOND, MAX_SMOOTHING_FRAMES
from keras_seld.utils.errors import SELDError
from keras_seld.utils.outputs import file_checksum

_MUST_AGREE = ("tracks", "window_label_frames", "distance")


class Ensemble:
    """`Predictor` explains the arguments.

    Attributes:
        info, device_rate: Those of the first model.
        selection: The classes that are reported, and their thresholds.
    """

    def __init__(
        self,
        model: "Model | Sequence[Model]",
        *,
        threshold: float | None = None,
        smoothing_frames: int | None = None,
        swaps: bool = False,
        only: Sequence[str] | None = None,
        any_sound: bool = False,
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
        self.own_microphone = runners[0].own_microphone
        self.members = [(runner, self._class_order(runner)) for runner in runners]
        own = np.mean([np.take(r.info.thresholds, order) for r, order in self.members], axis=0)
        thresholds = own if threshold is None else np.full_like(own, threshold)
        self._thresholds, self._any_sound = thresholds, any_sound
        self.selection = ClassSelection(self.info.layout, thresholds, only, any_sound=any_sound)
        self.smoothing_frames = (
            self.info.smoothing_frames if smoothing_frames is None else smoothing_frames
        )
        self.swaps = swaps

    @property
    def default_microphone(self) -> Microphone:
        """What audio holds if nothing says otherwise: the format that the model was made for."""
        return self.info.microphone

    @property
    def fingerprint(self) -> str | None:
        """What tells these stored models and options from others; None for a model in memory."""
        files = [runner.file for runner, _ in self.members if runner.file]
        options = [self.selection.identity, self.smoothing_frames, self.swaps]
        return (
            repr([*map(file_checksum, files), *options])
            if len(files) == len(self.members)
            else None
        )

    def with_unnamed(self, runner: Runner, order: np.ndarray, output: np.ndarray) -> np.ndarray:
        """A member's output, in which sources of doubtful class are `other`, if it has that."""
        thresholds = self._thresholds[np.argsort(order)]
        return output if self._any_sound else runner.info.with_unnamed(output, thresholds)

    def tracker(self) -> EventTracker:
        """A new tracker for the reported classes."""
        return EventTracker(
            self.selection.layout.classes, self.selection.thresholds, self.info.tracker
        )

    def declared(self, channels: Channels | None) -> MicSetup | None:
        """What the user says of the microphone, once it is clear that the model can take it.

        "mic" and "tetrahedral" mean the model's own device, if it was made for such a one.
        """
        if channels is None:
            return None
        own = self.default_microphone
        if channels == "tetrahedral" and isinstance(own, Tetrahedral):
            return own
        setup = as_setup(channels, own.array)
        return self.own_microphone.adapt(setup) if isinstance(setup, Microphone) else setup

    def microphone(self, channels: Channels | None) -> Microphone:
        """What audio is taken to hold, if its file does not say."""
        setup = self.declared(channels) or MicSetup()
        return setup if isinstance(setup, Microphone) else self.default_microphone.with_setup(setup)

    def _class_order(self, runner: Runner) -> np.ndarray:
        for key in _MUST_AGREE:
            if getattr(runner.info, key) != getattr(self.info, key):
                raise SELDError(f"the models of an ensemble must have the same {key}")
        ours, theirs = self.own_microphone.array, runner.own_microphone.array
        if not (ours.same_device(theirs) if ours and theirs else ours is theirs):
            raise SELDError("the models of an ensemble must be for the same microphone")
        if len(runner.info.classes) != len(self.info.classes):
            raise SELDError("the models of an ensemble must have the same classes")
        return class_positions(self.info.classes, runner.info.classes, owner="the first model")


class Listener:
    """An ensemble, set up for the audio of one microphone.

    Attributes:
        extractors: What computes the features that `tracks` takes. Members may share one.
        input_microphone, sample_rate: The format of the waveform that they all take.
    """

    def __init__(self, ensemble: Ensemble, microphone: Microphone) -> None:
        self._ensemble, self._ambiguity = ensemble, microphone.ambiguity
        own = ensemble.own_microphone
        microphone = own.adapt(microphone)
        self._members = [(r, order, r.extractor(microphone)) for r, order in ensemble.members]
        self.extractors = list(dict.fromkeys(extractor for *_, extractor in self._members))
        if len({extractor.settings.sample_rate for extractor in self.extractors}) > 1:
            raise SELDError("the models of an ensemble must have the same sample_rate")
        self.input_microphone = self.extractors[0].microphone
        self.sample_rate = self.extractors[0].settings.sample_rate
        self.label_frame_samples = self.sample_rate // LABEL_FRAMES_PER_SECOND
        # An array's own model hears no other mount than its own, so its answers are turned.
        self._turn = microphone.rotation @ own.rotation.T if own.array else np.eye(3)

    def tracks(
        self,
        features: Mapping[FeatureExtractor, np.ndarray],
        starts: Sequence[int],
        wanted: slice = slice(None),
    ) -> np.ndarray:
        """The tracks of the reported classes, in the windows that start at these label frames.

        Of each window, only the `wanted` frames are returned.
        """
        ensemble, total, count = self._ensemble, None, 0
        first, stop, _ = wanted.indices(ensemble.info.window_label_frames)
        margin = min(first, ensemble.smoothing_frames)
        needed = slice(first - margin, stop + ensemble.smoothing_frames)
        for runner, order, extractor in self._members:
            step, frames = extractor.steps_per_label, runner.info.window_label_frames
            for index, swap in enumerate(extractor.channel_swaps[: None if ensemble.swaps else 1]):
                swapped = (
                    _swap(features[extractor], extractor, swap) if index else features[extractor]
                )
                output = runner.run([swapped[start * step :][: frames * step] for start in starts])
                if not np.isfinite(output).all():
                    raise SELDError("the model gave NaN or infinite values; its weights are broken")
                output = ensemble.with_unnamed(runner, order, output)
                tracks = ensemble.info.layout.split(output[:, needed])[:, :, order]
                tracks = rotate_tracks(tracks, self._turn @ swap.rotation.T)
                total = tracks if total is None else total + align_tracks(tracks, total)
                count += 1
        assert total is not None
        tracks = fold_tracks(ensemble.selection.select(total / count), self._ambiguity)
        return smooth_tracks(tracks, ensemble.smoothing_frames)[:, margin:][:, : stop - first]

    def events(self, tracks: np.ndarray, first_frame: int, *, faint: bool = False) -> Events:
        """The detections in tracks that begin at a label frame; with `faint`, all for a tracker."""
        selection = self._ensemble.selection
        thresholds = selection.thresholds * (
            self._ensemble.info.tracker.release_factor if faint else 1
        )
        return selection.layout.to_events(tracks, thresholds, first_frame=first_frame)


def _swap(features: np.ndarray, extractor: FeatureExtractor, swap: ChannelSwap) -> np.ndarray:
    return extractor.to_features(extractor.swap_channels(extractor.to_planes(features), swap))
