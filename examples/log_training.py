"""Watch a ViT's attention in TensorBoard while it trains on a folder with a subfolder for each class.

python examples/log_training.py pets
tensorboard --logdir runs
"""

import io
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import typer
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from torchvision.datasets import ImageFolder

import vitviz
from vitviz.datasets import examples_of


def log_attention(writer: SummaryWriter, network: nn.Module, loader: DataLoader[Any], step: int) -> None:
    """It changes nothing of the training, and sees the same pictures at every step."""
    model = vitviz.load(network)  # a snapshot of the weights as they are now
    table = vitviz.survey(model, loader, normalized=True, limit=32)
    for layer, distance in table.groupby("layer")["distance"].mean().items():
        writer.add_scalar(f"distance/layer {layer}", distance, step)
    traces = [model.trace(one.source, normalized=True) for one in examples_of(loader, limit=4)]
    png = vitviz.figures.rollout(traces, dpi=150).to_bytes("png")
    writer.add_image("rollout", np.asarray(Image.open(io.BytesIO(png)).convert("RGB")), step, dataformats="HWC")


def train(
    network: nn.Module, optimizer: torch.optim.Optimizer, loader: DataLoader[Any], epochs: int, every: int, logs: Path
) -> None:
    device = next(network.parameters()).device
    with SummaryWriter(logs) as writer:
        for step, (images, labels) in enumerate(batch for _ in range(epochs) for batch in loader):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images.to(device)), labels.to(device)).backward()
            if step % every == 0:
                log_attention(writer, network, loader, step)
            optimizer.step()


def main(
    folder: Path, model: str = "vit_tiny_patch16_224", epochs: int = 3, every: int = 50, logs: Path = Path("runs")
) -> None:
    """Logs once in `every` steps."""
    pictures = ImageFolder(folder)
    network = timm.create_model(model, pretrained=True, num_classes=len(pictures.classes), drop_path_rate=0.1)
    network.to(torch.accelerator.current_accelerator(check_available=True))
    pictures.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network), is_training=True)
    train(network, torch.optim.AdamW(network.parameters(), 1e-4), DataLoader(pictures, 16, True), epochs, every, logs)


if __name__ == "__main__":
    typer.run(main)
