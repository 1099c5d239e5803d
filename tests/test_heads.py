"""What counts as a prediction, and how its scores become probabilities."""

import numpy as np
import pytest
import torch
import transformers
import vit_pytorch
from families import HF, LUCID, TEXT
from support import lively, noise_picture, small_vit
from torch import nn

import vitviz

PICTURE = noise_picture(64, 64)
GIVEN = {"size": 64, "mean": 0.5, "std": 0.5}


def own_output(module, trace):
    output = module(torch.tensor(trace.input)[None])
    return getattr(output, "logits", output).detach().flatten()


def test_features_are_not_predictions():
    headless, pooled = small_vit(), small_vit(num_classes=0)
    headless.head = nn.Identity()
    classifier = transformers.ViTForImageClassification(transformers.ViTConfig(**HF))
    classifier.classifier = nn.Identity()
    for module in (headless, classifier, nn.Sequential(pooled, nn.Linear(48, 48), nn.Tanh())):
        assert vitviz.load(module, **GIVEN).trace(PICTURE).logits is None


def test_a_head_put_on_a_backbone_predicts():
    module = small_vit(num_classes=0)
    module.head = nn.Sequential(nn.Dropout(), nn.Linear(48, 3))
    assert vitviz.load(module, labels=np.array(["a", "b", "c"])).trace(PICTURE).labels == ("a", "b", "c")


@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize(
    ("classes", "ending", "probabilities"),
    [
        (1, nn.Sequential(nn.Sigmoid(), nn.Flatten(0)), torch.clone),
        (4, nn.Sigmoid(), torch.clone),
        (4, nn.Softmax(), torch.clone),
        (4, nn.LogSoftmax(1), torch.exp),
    ],
)
def test_probabilities_are_the_models_own(classes, ending, probabilities):
    module = nn.Sequential(small_vit(num_classes=classes), ending).eval()
    model = vitviz.load(module, **GIVEN)
    trace = model.trace(PICTURE)
    np.testing.assert_allclose(trace.probabilities(), probabilities(own_output(module, trace)), atol=1e-5)
    assert vitviz.faithfulness(model, PICTURE).groupby("method")["probability"].std().gt(0).sum() == 6


def test_a_multi_label_config_gives_sigmoids():
    config = transformers.ViTConfig(**HF, num_labels=4, problem_type="multi_label_classification")
    trace = vitviz.load(lively(transformers.ViTForImageClassification(config))).trace(PICTURE)
    np.testing.assert_allclose(trace.probabilities(), 1 / (1 + np.exp(-trace.logits)), atol=1e-6)


@pytest.mark.parametrize("family", ["Siglip", "CLIP"])
def test_an_image_text_classifier_reads_the_mean_at_any_size(family):
    config = getattr(transformers, f"{family}Config")(vision_config=HF, text_config=TEXT, num_labels=3)
    model = vitviz.load(lively(getattr(transformers, f"{family}ForImageClassification")(config)))
    assert model.trace(PICTURE).tokens.readout_name == "mean of patches"
    assert vitviz.explain(model, PICTURE, method="gradient_rollout", size=(32, 80)).shape == (2, 5)


@pytest.mark.parametrize("names", [("", "head.1."), ("backbone.", "fc.")])
def test_a_lone_linear_head_under_another_name(tmp_path, names):
    module = small_vit()
    weights = {
        key.replace("head.", names[1]) if "head." in key else names[0] + key: w
        for key, w in module.state_dict().items()
    }
    torch.save(weights, tmp_path / "w.pt")
    trace = vitviz.load("vit_tiny_patch16_224", weights=tmp_path / "w.pt", arch={"embed_dim": 48, "depth": 3}).trace(
        PICTURE
    )
    np.testing.assert_allclose(trace.logits, own_output(module, trace), atol=1e-4)


def test_a_classifier_on_a_pooler_is_not_put_on_cls(tmp_path):
    config = transformers.ViTConfig(**HF)
    torch.save(
        nn.ModuleDict({"vit": transformers.ViTModel(config), "classifier": nn.Linear(48, 3)}).state_dict(),
        tmp_path / "w.pt",
    )
    assert vitviz.load(transformers.ViTForImageClassification(config), weights=tmp_path / "w.pt").labels is None


@pytest.mark.parametrize("built", [{"image_size": (32, 128)}, {"image_size": (32, 48)}, {"num_channels": 1}])
def test_a_transformers_checkpoint_of_another_shape(tmp_path, built):
    trained = lively(transformers.ViTForImageClassification(transformers.ViTConfig(**HF | built, num_labels=3)))
    torch.save(trained.state_dict(), tmp_path / "w.pt")
    base = transformers.ViTModel(transformers.ViTConfig(**HF))
    trace = vitviz.load(base, weights=tmp_path / "w.pt", size=built.get("image_size")).trace(PICTURE)
    np.testing.assert_allclose(trace.logits, own_output(trained, trace), atol=1e-4)


def test_a_random_head_is_refused():
    with pytest.raises(vitviz.VitvizError, match="would be random"):
        vitviz.load("vit_tiny_patch16_224", arch={"num_classes": 5})


def test_a_size_smaller_than_the_position_table_is_pointed_out():
    with pytest.warns(UserWarning, match="more position embeddings than tokens"):
        vitviz.load(vit_pytorch.ViT(**LUCID), **GIVEN | {"size": 32})
