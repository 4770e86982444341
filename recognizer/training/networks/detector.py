"""Face and eye detection networks."""

import torch
from torch import Tensor, nn

from recognizer.training.networks.layers import (
    LayerSpecs,
    Network,
    build_conv_block,
    build_conv_stack,
    compute_output_side,
    normalize_input,
)


class ProposalNet(Network):
    """[N, 1, H, W] -> [N, 4, H/8, W/8]: per cell a face logit, its offset in cells, and its log size in cells."""

    def __init__(self, plan: LayerSpecs, context: int, local: bool = False) -> None:
        super().__init__(plan=plan, context=context, local=local)
        width = plan[-1][0]
        self.fine = build_conv_stack(plan, 1 + local)
        self.coarse = build_conv_stack([(context, 2), (context, 1)], width)
        self.back = nn.Sequential(build_conv_block(context, width, kernel=1), nn.Upsample(scale_factor=2))
        self.head = nn.Sequential(build_conv_block(width, width), nn.Conv2d(width, 4, 1))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(normalize_input(images, self.shape["local"]))
        cells: Tensor = self.head(fine + self.back(self.coarse(fine)))
        return cells


class RefinementNet(Network):
    """Refines one candidate crop: [N, 1, size, size] -> [N, outputs] logits and coordinates."""

    def __init__(self, plan: LayerSpecs, size: int, outputs: int, local: bool = False) -> None:
        super().__init__(plan=plan, size=size, outputs=outputs, local=local)
        self.body = build_conv_stack(plan, 1 + local)
        features = plan[-1][0] * compute_output_side(size, plan) ** 2
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(features, 128), nn.BatchNorm1d(128), nn.ReLU())
        self.last = nn.Linear(128, outputs)

    def forward(self, crops: Tensor) -> Tensor:
        hidden = self.head(self.body(normalize_input(crops, self.shape["local"])))
        with torch.autocast(crops.device.type, enabled=False):  # 16 bits are too coarse for landmarks
            outputs: Tensor = self.last(hidden.float())
        return outputs
