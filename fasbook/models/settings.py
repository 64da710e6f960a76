"""Experiment settings and the three presets."""

from collections.abc import Container
from dataclasses import dataclass, field, fields, replace
from typing import Any

from fasbook._utils.validation import FasbookError, validate_choice
from fasbook.data.crops import CropConfig
from fasbook.features.color_spaces import COLORS

__all__ = ["OVERRIDES", "PRESETS", "Settings", "make_settings"]


def _declare_count(default: int, description: str, minimum: int = 1) -> Any:
    """Declare an integer setting. For a limit with ``minimum=0``, 0 means unlimited."""
    return field(default=default, metadata={"description": description, "minimum": minimum})


@dataclass(frozen=True)
class Settings:
    """The sizes and options of an experiment. The defaults are the papers' settings.

    Build one with `make_settings`. Each field is also a ``-p`` parameter.
    """

    seed: int = _declare_count(0, "seed", minimum=0)
    frames: int = _declare_count(25, "frames per video")
    trees: int = _declare_count(500, "trees per forest")
    layers: int = _declare_count(100, "cascade layers at most")
    scan_windows: int = _declare_count(200_000, "scanning windows per size")
    epochs: int = _declare_count(100, "epochs at most")
    scratch_epochs: int = _declare_count(100, "epochs at most for AlexNet")
    batch_size: int = _declare_count(64, "images per batch", minimum=2)
    network_frames: int = _declare_count(0, "training frames per network", minimum=0)
    last_stage_frames: int = _declare_count(0, "crops for a ResNet's last stage alone", minimum=0)
    examples: int = _declare_count(6000, "augmented crops for robust, fast and hardened")
    attack_files: int = _declare_count(0, "test files to attack", minimum=0)
    adaptive_files: int = _declare_count(200, "files per white-box attack")
    steps: int = _declare_count(100, "PGD and APGD steps")
    queries: int = _declare_count(1000, "queries per Square attack")
    networks: str = "alexnet,vgg16,resnet18,cdcn,vit-b16,vit-s-adapter"
    methods: str = "quality-rf,quality-svm,fass-rf,fass-svm,lbp-rf,deep-forest"
    pretrained: bool = True
    color: str = "ycbcr"
    finder: str | None = None  # the face detector; None keeps each method's default
    margin: float | None = None  # the crop scale; None keeps each method's default
    paper_crops: bool = True  # whether the papers' methods use their papers' crops
    holdout_fraction: float = 0.5  # of the training subjects, for a dataset without a dev split
    device: str = "auto"
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for setting in fields(self):
            value, minimum = getattr(self, setting.name), setting.metadata.get("minimum")
            if setting.type is bool and not isinstance(value, bool):
                raise FasbookError(f"{setting.name} must be True or False, not {value!r}.")
            if minimum is not None and (type(value) is not int or not minimum <= value < 2**32):
                raise FasbookError(
                    f"{setting.name} must be an integer of at least {minimum}, not {value!r}."
                )
        validate_choice("color", self.color, COLORS)
        if not isinstance(self.margin, int | float | None):
            raise FasbookError(f"margin must be a number such as 1.3, not {self.margin!r}.")
        if not (isinstance(fraction := self.holdout_fraction, float) and 0 < fraction < 1):
            raise FasbookError(f"holdout_fraction must be between 0 and 1, not {fraction!r}.")
        self.override_crop(CropConfig("frame", 128))  # validates finder and margin

    @property
    def network_names(self) -> list[str]:
        """The names in `networks`."""
        return _split_names(self.networks)

    @property
    def method_names(self) -> list[str]:
        """The names in `methods`."""
        return _split_names(self.methods)

    def override_crop(self, default: CropConfig) -> CropConfig:
        """Return ``default`` with `finder` and `margin` applied, where they are set."""
        scales = default.scales if self.margin is None else (self.margin,)
        return replace(default, face_detector=self.finder or default.face_detector, scales=scales)

    def describe_nondefault_values(self, names: Container[str]) -> list[str]:
        """Return a phrase for each count in ``names`` that differs from the papers' value."""
        return [
            f"{_format_count(value)} {setting.metadata['description']} "
            f"(not {_format_count(setting.default)})"
            for setting in fields(self)
            if setting.name in names and setting.name != "seed" and setting.metadata
            if (value := getattr(self, setting.name)) != setting.default
        ]


def _split_names(names: str | list[str]) -> list[str]:
    return list(names) if isinstance(names, list | tuple) else str(names).replace(",", " ").split()


def _format_count(count: Any) -> str:
    return f"{count:,}" if count else "all"


PRESETS = {
    "smoke": Settings(
        frames=2,
        trees=8,
        layers=2,
        scan_windows=300,
        epochs=1,
        scratch_epochs=1,
        batch_size=8,
        network_frames=8,
        last_stage_frames=8,
        examples=32,
        attack_files=4,
        adaptive_files=1,
        steps=1,
        queries=4,
        methods="quality-rf,deep-forest",
        networks="alexnet,resnet18",
        paper_crops=False,
        holdout_fraction=1 / 3,
    ),
    "quick": Settings(
        frames=5,
        trees=128,
        layers=10,
        scan_windows=10_000,
        epochs=3,
        scratch_epochs=15,
        batch_size=32,
        network_frames=640,
        last_stage_frames=192,
        examples=1500,
        attack_files=60,
        adaptive_files=20,
        steps=10,
        queries=200,
        methods="quality-rf,lbp-rf",
        networks="alexnet,resnet18",
        paper_crops=False,
        holdout_fraction=1 / 3,
    ),
    "paper": Settings(),
}

OVERRIDES = tuple(setting.name for setting in fields(Settings))


def make_settings(preset: str = "quick", **overrides: Any) -> Settings:
    """Return a preset with some settings overridden.

    Parameters
    ----------
    preset : {"smoke", "quick", "paper"}
    **overrides
        Fields of `Settings`. ``None`` keeps the preset's value.

    Returns
    -------
    Settings

    Examples
    --------
    >>> make_settings("paper", trees=64).trees
    64
    """
    validate_choice("preset", preset, PRESETS)
    for name in overrides:
        validate_choice("parameter", name, OVERRIDES)
    changes = {name: value for name, value in overrides.items() if value is not None}
    return replace(PRESETS[preset], **changes)
