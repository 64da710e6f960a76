"""The pretrained networks that a `LinearProbe` can use."""

from typing import NamedTuple


class Backbone(NamedTuple):
    """A timm network and the resolution of its input.

    A vision transformer is read after each of ``blocks``, which count from 0, and truncated after
    the last. Without ``blocks``, the network is a MobileNet and is read after every block.
    """

    architecture: str
    checkpoint: str
    input_size: int
    blocks: tuple[int, ...] = ()


BACKBONES = {
    "clip": Backbone(
        "vit_base_patch16_clip_quickgelu_224.openai",
        "vit_base_patch16_clip_224.openai",
        112,
        (5, 6, 7, 8, 9),
    ),
    "mobilenet": Backbone("mobilenetv3_large_100.ra_in1k", "mobilenetv3_large_100.ra_in1k", 160),
}
