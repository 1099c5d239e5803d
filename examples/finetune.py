"""Fine-tune a pretrained ViT on a folder with a subfolder for each class, and save a checkpoint for vitviz.

python examples/finetune.py pets -o pets.pt
vitviz app --model Original=vit_tiny_patch16_224 --model Ours=vit_tiny_patch16_224@pets.pt
"""

from pathlib import Path
from typing import Annotated, Any

import timm
import torch
import typer
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, Subset
from tqdm import tqdm

from vitviz.folders import pictures_in
from vitviz.images import open_picture

HELD_OUT = 5  # one picture in five measures the accuracy


class ClassFolders(Dataset[tuple[Tensor, int]]):
    def __init__(self, folder: Path, transform: Any) -> None:
        self.files = [file for file in pictures_in(folder) if "/" in file.name]
        self.classes = sorted({file.name.split("/")[0] for file in self.files})
        self.transform = transform

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        file = self.files[index]
        return self.transform(open_picture(file).image), self.classes.index(file.name.split("/")[0])


@torch.no_grad()
def accuracy(model: nn.Module, batches: DataLoader[Any], device: torch.device) -> float:
    model.eval()
    return float(
        torch.cat([model(images.to(device)).argmax(1).cpu() == labels for images, labels in batches]).float().mean()
    )


def finetune(
    folder: Path,
    output: Annotated[Path, typer.Option("--output", "-o")] = Path("finetuned.pt"),
    model: str = "vit_tiny_patch16_224",
    size: Annotated[int | None, typer.Option(help="Another resolution, a multiple of the patch size.")] = None,
    epochs: int = 3,
    batch_size: int = 16,
    learning_rate: float = 1e-4,
) -> list[float]:
    """Prints the held-out accuracy before training and after each epoch."""
    torch.manual_seed(0)
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    # timm interpolates the position embeddings to a new size.
    network = timm.create_model(model, pretrained=True, **({"img_size": size} if size else {}))
    config = timm.data.resolve_model_data_config(network) | {"input_size": (3, *network.patch_embed.img_size)}
    pictures = ClassFolders(folder, timm.data.create_transform(**config))
    if len(pictures.classes) < 2 or len(pictures.files) < HELD_OUT:
        raise typer.BadParameter(
            f"{folder} needs a subfolder for each of two or more classes, and {HELD_OUT} pictures or more."
        )
    network.reset_classifier(len(pictures.classes))
    network.to(device)
    everything = range(len(pictures.files))
    held_out = DataLoader(Subset(pictures, everything[::HELD_OUT]), batch_size)
    training = DataLoader(
        Subset(pictures, [index for index in everything if index % HELD_OUT]), batch_size, shuffle=True
    )
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate)

    history = [accuracy(network, held_out, device)]
    print(f"before: accuracy {history[0]:.0%}")
    for epoch in range(epochs):
        network.train()
        for images, labels in tqdm(training, leave=False):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images.to(device)), labels.to(device)).backward()
            optimizer.step()
        history.append(accuracy(network, held_out, device))
        print(f"epoch {epoch + 1}: accuracy {history[-1]:.0%}")
    torch.save({"model": network.state_dict(), "labels": pictures.classes, "data_config": config}, output)
    print(f"Open it with: vitviz app --model Ours={model}@{output}")
    return history


if __name__ == "__main__":
    typer.run(finetune)
