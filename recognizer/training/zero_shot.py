"""Model-labelled states of a face that no dataset labels, from SigLIP 2's similarity between images and captions."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.training.device_data import FaceTensors
from recognizer.training.distillation import find_stored_rows, get_row_keys

MODEL_NAME = "google/siglip2-base-patch16-224"
IMAGE_SIZE, CROP_SCALE, BATCH_SIZE = 224, 1.2, 256
CAPTIONS = {
    "eyes_open": "a face with open eyes",
    "eyes_closed": "a face with closed eyes",
    "sleeping": "a person sleeping, eyes shut",
    "looking_down": "a person looking down",
    "looking_ahead": "a person looking at the camera",
    "sunglasses": "a person wearing dark sunglasses",
    "eyeglasses": "a person wearing clear eyeglasses",
    "yawning": "a tired person yawning",
    "crying": "a person crying",
    "laughing": "a person laughing",
    "shouting": "an angry person shouting",
    "surprised": "a surprised person with an open mouth",
    "calm": "a calm person with a neutral expression",
}


@torch.no_grad()
def embed_captions() -> Tensor:
    """Return a unit vector for each of `CAPTIONS`, times the model's logit scale."""
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(MODEL_NAME)
    texts = [f"a black and white photo of {caption}." for caption in CAPTIONS.values()]
    tokens = AutoTokenizer.from_pretrained(MODEL_NAME)(texts, padding="max_length", max_length=64, return_tensors="pt")
    embeddings: Tensor = F.normalize(model.text_model(tokens.input_ids).pooler_output) * model.logit_scale.exp()
    return embeddings


@torch.no_grad()
def write_caption_logits(path: Path, faces: FaceTensors, caption_embeddings: Tensor) -> None:
    """Write each row's logit for each caption, relative to the row's mean."""
    from transformers import SiglipVisionModel

    device, parts = faces.images.device, []
    encoder = SiglipVisionModel.from_pretrained(MODEL_NAME).eval()
    torch.nn.Module.to(encoder, device)
    for rows in torch.split(torch.arange(len(faces)), BATCH_SIZE):
        crops = faces.get_aligned_crops(rows).scale_by(CROP_SCALE).extract(faces.images[rows], IMAGE_SIZE // 2)
        pixels = F.interpolate(crops / 127.5 - 1, IMAGE_SIZE, mode="bicubic").expand(-1, 3, -1, -1)
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            embeddings = encoder(pixel_values=pixels).pooler_output
        parts.append(F.normalize(embeddings.float()) @ caption_embeddings.to(device).T)
    logits = torch.cat(parts)
    rounded = ((logits - logits.mean(1, keepdim=True)) * 8).round() / 8
    np.savez_compressed(
        path, keys=get_row_keys(faces), names=list(CAPTIONS), logits=rounded.T.half().contiguous().cpu().numpy()
    )


def read_caption_logits(path: Path, faces: FaceTensors) -> dict[str, Tensor]:
    """Return each caption's logit for each row of `faces`, with NaN for rows that the file lacks."""
    with np.load(path) as file:
        rows, names, stored = (
            find_stored_rows(file["keys"].tolist(), faces),
            file["names"].tolist(),
            torch.as_tensor(file["logits"]),
        )
    logits = torch.full((len(names), len(faces)), torch.nan)
    logits[:, rows[rows >= 0]] = stored[:, rows >= 0].float()
    return dict(zip(names, logits, strict=True))
