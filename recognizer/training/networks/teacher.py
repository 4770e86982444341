"""The large network that the shipped ones are distilled from. It is not shipped."""

import os
import re
from typing import override

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recognizer.emotions import EMOTIONS
from recognizer.models.output_layout import FACE_ATTRIBUTES, MOVEMENTS
from recognizer.training.networks.layers import Network, normalize_contrast

LAYER_DECAY, HEAD_LEARNING_RATE_SCALE = 0.85, 5.0


class Teacher(Network):
    """A pretrained DINOv2 or SigLIP vision transformer on a face crop: [N, 1, H, W] -> logits.

    The emotions' logits come first, then with `movements` theirs, then with `blendshapes` the other attributes'.
    Crops are resized to `enlarged` pixels. `HCI_BACKBONE` names a directory to load in place of the model hub.
    """

    def __init__(
        self,
        backbone: str = "facebook/dinov2-base",
        size: int = 48,
        enlarged: int = 112,
        movements: bool = False,
        blendshapes: bool = False,
    ) -> None:
        from transformers import AutoModel, SiglipVisionModel

        super().__init__(backbone=backbone, size=size, enlarged=enlarged, movements=movements, blendshapes=blendshapes)
        source, self._is_siglip = os.environ.get("HCI_BACKBONE", backbone), "siglip" in backbone
        self.body = (
            SiglipVisionModel.from_pretrained(source)
            if self._is_siglip
            else AutoModel.from_pretrained(source, drop_path_rate=0.1)
        )
        self.float()
        attribute_count = len(FACE_ATTRIBUTES if blendshapes else MOVEMENTS) if movements else 0
        self.head = nn.Linear(2 * self.body.config.hidden_size, len(EMOTIONS) + attribute_count)
        nn.init.zeros_(self.head.weight)
        for name, parameter in self.body.named_parameters():
            parameter.requires_grad_("embeddings" not in name)

    @override
    def get_learning_rate_scale(self, parameter_name: str) -> float:
        """Apply layer-wise decay. With one rate for all layers, the pretrained features collapse."""
        if layer := re.search(r"\.layers?\.(\d+)\.", parameter_name):
            return float(LAYER_DECAY ** (self.body.config.num_hidden_layers - int(layer[1])))
        return HEAD_LEARNING_RATE_SCALE if parameter_name.startswith("head") else 1.0

    def forward(self, crops: Tensor) -> Tensor:
        pixels = F.interpolate(normalize_contrast(crops), self.shape["enlarged"], mode="bilinear").expand(-1, 3, -1, -1)
        if self._is_siglip:
            output = self.body(pixel_values=pixels / 2, interpolate_pos_encoding=True)
            features = [output.pooler_output, output.last_hidden_state.mean(1)]
        else:
            tokens = self.body(pixel_values=pixels).last_hidden_state
            features = [tokens[:, 0], tokens[:, 1:].mean(1)]
        logits: Tensor = self.head(torch.cat(features, 1))
        return logits
