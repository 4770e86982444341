"""Networks that classify the emotion of an aligned face crop: [N, 1, 48, 48] -> [N, 7] logits."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recognizer.emotions import EMOTIONS
from recognizer.models.output_layout import FACE_ATTRIBUTES, MOVEMENTS
from recognizer.training.networks.layers import (
    LayerSpecs,
    Network,
    build_conv_block,
    compute_output_side,
    normalize_contrast,
    normalize_input,
)


class Bottleneck(nn.Module):
    """A depthwise-separable bottleneck (widen, 3×3 per channel, narrow), residual where the shape allows."""

    def __init__(self, inputs: int, outputs: int, stride: int, widen: int) -> None:
        super().__init__()
        wide = inputs * widen
        self.residual = stride == 1 and inputs == outputs
        self.body = nn.Sequential(
            build_conv_block(inputs, wide, kernel=1),
            build_conv_block(wide, wide, stride, groups=wide),
            build_conv_block(wide, outputs, kernel=1, relu=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        return x + y if self.residual else y


class FaceNet(Network):
    """The face CNN: plain 3×3 layers, or with `widen` the bottlenecks of Sunkari et al. (2025) after the first.

    With `movements`, their logits follow the emotions'. They are computed from unpooled feature maps.
    With `blendshapes` too, the rest of `FACE_ATTRIBUTES` follow those.
    """

    def __init__(
        self,
        plan: LayerSpecs,
        widen: int = 0,
        size: int = 48,
        local: bool = False,
        movements: bool = False,
        blendshapes: bool = False,
    ) -> None:
        super().__init__(
            plan=plan, widen=widen, size=size, local=local, movements=movements, blendshapes=blendshapes and movements
        )
        layers: list[nn.Module] = [build_conv_block(1 + local, *plan[0])]
        for (inputs, _), (outputs, stride) in pairwise(plan):
            layers.append(
                Bottleneck(inputs, outputs, stride, widen) if widen else build_conv_block(inputs, outputs, stride)
            )
        self.body = nn.Sequential(*layers, build_conv_block(plan[-1][0], 256, kernel=1))
        self.head = nn.Linear(256, len(EMOTIONS))
        if movements:
            self.middle = len(plan) // 2
            self.fine, self.coarse = (
                build_conv_block(plan[self.middle][0], 32, 2),
                build_conv_block(plan[-1][0], 16, kernel=1),
            )
            fine, coarse = (
                compute_output_side(size, [*plan[: self.middle + 1], (32, 2)]),
                compute_output_side(size, plan),
            )
            self.movements = nn.Linear(32 * fine**2 + 16 * coarse**2, len(MOVEMENTS))
        if self.shape["blendshapes"]:
            self.summary = build_conv_block(plan[-1][0], 64, 2)
            feature_count = self.movements.in_features + 64 * compute_output_side(size, [*plan, (64, 2)]) ** 2
            self.blendshapes = nn.Linear(feature_count, len(FACE_ATTRIBUTES) - len(MOVEMENTS))

    def compute_outputs(self, crops: Tensor) -> tuple[Tensor, ...]:
        """Return the emotions' logits, the features that they are computed from, and any attributes' logits."""
        maps = [normalize_input(crops, self.shape["local"])]
        for layer in self.body:
            maps.append(layer(maps[-1]))
        features = maps[-1].mean((2, 3))
        if not self.shape["movements"]:
            return self.head(features), features
        spatial_features = torch.cat([self.fine(maps[self.middle + 1]).flatten(1), self.coarse(maps[-2]).flatten(1)], 1)
        attributes = self.movements(spatial_features)
        if self.shape["blendshapes"]:
            blendshapes = self.blendshapes(torch.cat([spatial_features, self.summary(maps[-2]).flatten(1)], 1))
            attributes = torch.cat([attributes, blendshapes], 1)
        return self.head(features), features, attributes

    def forward(self, crops: Tensor) -> Tensor:
        logits, _, *movements = self.compute_outputs(crops)
        return torch.cat([logits, *movements], 1)


class MixedPool(nn.Module):
    """The mean of 2×2 max pooling and 2×2 mean pooling."""

    def forward(self, x: Tensor) -> Tensor:
        return (F.max_pool2d(x, 2) + F.avg_pool2d(x, 2)) / 2


class RegionNets(Network):
    """One small CNN each for the eyes, the mouth and the whole face (Yao, Xu and Zhao 2020).

    It gives [N, 3, 7] logits: three decisions, which the recognizer fuses as it fuses SEEN and the face CNN.
    """

    REGIONS = ((4, 26, 2, 46), (26, 48, 8, 40), (0, 48, 0, 48))
    """Top, bottom, left and right, in pixels of the face crop."""
    FEATURES = 120

    def __init__(self, size: int = 48) -> None:
        super().__init__(size=size)
        self.bodies = nn.ModuleList(self._build_body() for _ in self.REGIONS)
        self.heads = nn.ModuleList(nn.Linear(self.FEATURES, len(EMOTIONS)) for _ in self.REGIONS)
        self.centres = nn.Parameter(torch.zeros(len(self.REGIONS), len(EMOTIONS), self.FEATURES))

    def _build_body(self) -> nn.Sequential:
        def build_layer(inputs: int, outputs: int) -> list[nn.Module]:
            return [nn.Conv2d(inputs, outputs, 5), nn.BatchNorm2d(outputs), nn.ReLU()]

        convolutions = [*build_layer(1, 32), MixedPool(), *build_layer(32, 64), *build_layer(64, 128), MixedPool()]
        return nn.Sequential(*convolutions, nn.Flatten(), nn.Dropout(0.2), nn.Linear(128 * 9, self.FEATURES), nn.ReLU())

    def extract_features(self, crops: Tensor) -> Tensor:
        """Return [N, 3, 120]."""
        regions = (crops[:, :, top:bottom, left:right] for top, bottom, left, right in self.REGIONS)
        inputs = (normalize_contrast(F.interpolate(region, (32, 32), mode="bilinear")) for region in regions)
        return torch.stack([body(x) for body, x in zip(self.bodies, inputs, strict=True)], 1)

    def classify_regions(self, features: Tensor) -> Tensor:
        return torch.stack([head(features[:, i]) for i, head in enumerate(self.heads)], 1)

    def compute_center_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Return the squared distance of each face's features from the learned center of its emotion."""
        return F.mse_loss(features.float(), torch.einsum("ne,ref->nrf", targets, self.centres).float())

    def forward(self, crops: Tensor) -> Tensor:
        return self.classify_regions(self.extract_features(crops))
