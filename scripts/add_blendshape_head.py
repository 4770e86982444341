"""Add the blendshape and `eyes_hidden` outputs to a version 2 face model, without changing its other outputs.

    python -m scripts.add_blendshape_head DATA FACE.onnx OUT.onnx

A linear layer is trained on the model's frozen features, in a few minutes of one core. `DATA` holds FER2013, FairFace
and `face_motion/`. The result keeps the model's fingerprint, so that profiles made with it still apply in full.
"""

import json
from argparse import ArgumentParser, RawTextHelpFormatter
from pathlib import Path

import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from torch import Tensor, nn

from recognizer.models.onnx_model import CHECKSUM_PLACEHOLDER, METADATA_KEY, VERSION, OnnxModel, embed_checksum
from recognizer.models.output_layout import (
    EYE_BLENDSHAPES,
    FACE_ATTRIBUTES,
    MIRRORED_FACE_ATTRIBUTES,
    MOUTH_BLENDSHAPES,
    MOVEMENTS,
)
from recognizer.training.augmentation.geometric import CropBatch, sample_bernoulli
from recognizer.training.augmentation.occlusion import draw_masks, draw_opaque_glasses
from recognizer.training.augmentation.photometric import random_blur, random_lighting
from recognizer.training.device_data import FaceTensors
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.emotion import select_attributes

DATASETS = "fer2013", "fairface.zip", "face_motion"
VIEWS_PER_FACE, EPOCHS, BATCH_SIZE, LEARNING_RATE = 2, 12, 512, 2e-3
GLASSES_PROBABILITY, MASK_PROBABILITY = 0.12, 0.08
"""Real opaque glasses have no label and count as visible eyes, so the drawn ones must far outnumber them."""


def generate_examples(faces: FaceTensors, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return augmented uint8 crops, and the targets of the new outputs with NaN where a region is hidden."""
    transforms = faces.get_aligned_crops(rows).jitter(0.015, 0.03, 0.04).random_flip()
    landmarks = transforms.transform_landmarks(faces.landmarks[rows])
    wears_glasses, is_masked = (sample_bernoulli(len(rows), p) for p in (GLASSES_PROBABILITY, MASK_PROBABILITY))
    crops = draw_opaque_glasses(
        transforms.extract(faces.images[rows], 48), CropBatch.from_landmarks(landmarks), wears_glasses
    )
    crops = random_lighting(random_blur(draw_masks(crops, landmarks, is_masked), 0.15), harsh_probability=0.08)
    targets = torch.where(
        transforms.mirror, faces.attributes[rows][:, MIRRORED_FACE_ATTRIBUTES], faces.attributes[rows]
    )
    is_hidden = wears_glasses & select_attributes(*EYE_BLENDSHAPES) | is_masked & select_attributes(*MOUTH_BLENDSHAPES)
    targets = targets.masked_fill(is_hidden, torch.nan)
    targets[:, FACE_ATTRIBUTES.index("eyes_hidden")] = wears_glasses[:, 0]
    return crops.byte(), targets[:, len(MOVEMENTS) :]


def compute_features(model: onnx.ModelProto, feature_name: str, faces: FaceTensors) -> tuple[Tensor, Tensor]:
    """Return the tensor `feature_name` and the targets, for augmented views of each labeled face."""
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    probe.graph.output.append(helper.make_empty_tensor_value_info(feature_name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options)
    labeled_rows = (faces.has_landmarks[:, 0] & ~faces.attributes[:, 0].isnan()).nonzero()[:, 0]
    features, targets = [], []
    for rows in labeled_rows.repeat(VIEWS_PER_FACE).split(64):
        crops, batch_targets = generate_examples(faces, rows)
        features.append(torch.from_numpy(session.run([feature_name], {probe.graph.input[0].name: crops.numpy()})[0]))
        targets.append(batch_targets)
    return torch.cat(features), torch.cat(targets)


def fit_linear_head(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights and bias of a logistic regression for each column of `targets`."""
    mean, scale = features.mean(0), features.std(0) + 0.1 * features.std()
    features.sub_(mean).div_(scale)
    weights = nn.Parameter(torch.zeros(targets.shape[1], features.shape[1]))
    bias = nn.Parameter(targets.nanmean(0).logit())
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(features)).split(BATCH_SIZE)]
    optimizer = torch.optim.AdamW([weights], weight_decay=0.3, eps=1e-12)
    optimizer.add_param_group({"params": [bias], "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, len(batches), pct_start=0.1)
    for rows in batches:
        logits, expected = F.linear(features[rows], weights, bias), targets[rows]
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, expected.nan_to_num(), ~expected.isnan()).backward()
        optimizer.step()
        schedule.step()
    return (weights / scale).detach(), (bias - weights @ (mean / scale)).detach()


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    for name in ("data", "model", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    original, model = OnnxModel(arguments.model, "face"), onnx.load(arguments.model)
    if original.metadata["version"] != 2 or not original.metadata.get("movements"):
        parser.error(f"{arguments.model} is not a version 2 face model with movements")
    output = model.graph.output[2]
    layer = next(node for node in model.graph.node if output.name in node.output)
    faces = TrainingData([arguments.data / name for name in DATASETS], landmark_bundle=None).load_training_faces()
    new_parameters = fit_linear_head(*compute_features(model, layer.input[0], faces))
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, new_rows in zip(layer.input[1:], new_parameters, strict=True):
        existing_rows = torch.tensor(numpy_helper.to_array(initializers[name]))
        initializers[name].CopyFrom(numpy_helper.from_array(torch.cat([existing_rows, new_rows]).numpy(), name))
    output.type.tensor_type.shape.dim[1].dim_value = len(FACE_ATTRIBUTES)
    del model.graph.value_info[:]
    metadata = {name: value for name, value in original.metadata.items() if name != "seal"}
    metadata |= {"version": VERSION, "blendshapes": True, "fingerprint": original.signature.fingerprint}
    helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata | {"seal": CHECKSUM_PLACEHOLDER})})
    arguments.out.write_bytes(embed_checksum(model.SerializeToString())[0])


if __name__ == "__main__":
    main()
