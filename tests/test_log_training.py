import io
import random

import log_training
import numpy as np
import pytest
import torch
from PIL import Image
from support import small_vit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import vitviz


def trained(photos, logs, own_generator):
    random.seed(3), np.random.seed(3), torch.manual_seed(3)
    network = small_vit(num_classes=2, drop_path_rate=0.2, attn_drop_rate=0.2, proj_drop_rate=0.2).train()
    network.fc_norm = torch.nn.BatchNorm1d(48)
    steps = [v2.RandomResizedCrop(64), v2.PILToTensor(), lambda x: x / 255 - random.random() * np.random.rand()]
    generator = torch.Generator().manual_seed(4) if own_generator else None
    loader = DataLoader(ImageFolder(photos, v2.Compose(steps)), 3, shuffle=True, generator=generator)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-2)
    log_training.train(network, optimizer, loader, epochs=2, every=2, logs=logs)
    state = {
        "weights": network.state_dict(),
        "gradients": [weight.grad for weight in network.parameters()],
        "optimizer": optimizer.state_dict()["state"],
        "modes": [part.training for part in network.modules()],
        "random": [random.random(), np.random.rand(), torch.rand(1), torch.rand(1, generator=generator)],
    }
    return state, loader


@pytest.mark.parametrize("own_generator", [False, True])
def test_logging_changes_nothing_of_the_training(photos, tmp_path, monkeypatch, own_generator):
    watched, loader = trained(photos, tmp_path / "with", own_generator)
    monkeypatch.setattr(log_training, "log_attention", lambda *_: None)
    torch.testing.assert_close(watched, trained(photos, tmp_path / "without", own_generator)[0], rtol=0, atol=0)

    events = EventAccumulator(str(tmp_path / "with")).Reload()
    first, later = events.Scalars("distance/layer 1")
    untrained = vitviz.survey(vitviz.load(small_vit(num_classes=2)), loader, normalized=True)
    assert first.value == pytest.approx(untrained.query("layer == 1")["distance"].mean(), rel=1e-5) != later.value
    assert (first.step, later.step) == (0, 2) and len(events.Tags()["scalars"]) == 3
    sheets = [np.asarray(Image.open(io.BytesIO(one.encoded_image_string))) for one in events.Images("rollout")]
    assert len(sheets) == 2 and sheets[0].std() > 20 and not np.array_equal(*sheets)
