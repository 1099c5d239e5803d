import random

import numpy as np
import pytest
import torch
from support import lively, noise_picture, timm_attention
from torch.utils.data import DataLoader, IterableDataset, Subset, SubsetRandomSampler, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import vitviz
from vitviz.analysis.tables import to_csv
from vitviz.datasets import examples_of
from vitviz.datasets.labels import class_folders, labels_of
from vitviz.files import InputFile

PIXELS = torch.arange(10.0).view(-1, 1, 1, 1).expand(10, 3, 8, 8)
TARGETS = torch.arange(10) % 3
PAIRS = [(float(at), at % 3) for at in range(10)]


class Items(torch.utils.data.Dataset):
    def __init__(self, item):
        self.item, self.loaded = item, []

    def __len__(self):
        return 10

    def __getitem__(self, at):
        self.loaded.append(at)
        return self.item(PIXELS[at], int(TARGETS[at]))


class Stream(IterableDataset):
    def __iter__(self):
        return zip(PIXELS, TARGETS, strict=True)


class Own(DataLoader):
    def __iter__(self):
        return ((pixels + 100, targets) for pixels, targets in super().__iter__())


def seen(images, **options):
    return [(float(one.source.mean()), one.label) for one in examples_of(images, **options)]


@pytest.mark.parametrize(
    "item",
    [
        lambda x, y: (x, y),
        lambda x, y: (x, x[0] > 0, y, "a path"),
        lambda x, y: {"pixel_values": x, "image": -x, "labels": y},
        lambda x, y: {"img": x, "label": np.array([y])},
    ],
)
def test_every_form_of_item(item):
    for images in (Items(item), DataLoader(Items(item), 4, shuffle=True), DataLoader(Items(item), None)):
        assert seen(images) == PAIRS
    assert seen(DataLoader(Items(item), 4, collate_fn=list)) == seen(iter(DataLoader(Items(item), 3))) == PAIRS


def test_batches_streams_and_subclasses():
    assert seen([PIXELS, TARGETS]) == seen({"image": PIXELS, "label": TARGETS}) == PAIRS
    assert seen(Stream()) == seen(DataLoader(Stream(), 4)) == PAIRS
    assert seen(Own(TensorDataset(PIXELS, TARGETS), 4)) == [(value + 100, label) for value, label in PAIRS]
    assert seen(DataLoader(Items(lambda x, y: x), 3, collate_fn=list)) == seen(PIXELS) == [(v, None) for v, _ in PAIRS]
    assert seen(DataLoader(Items(lambda x, y: {"image": x, "label": x > 3}), 4)) == seen(PIXELS)  # a mask is no label


def test_four_axes_are_one_clip_for_a_model_with_slices():
    assert [one.source.shape for one in examples_of(PIXELS, slices=3)] == [PIXELS.shape]
    assert [one.source.shape for one in examples_of(torch.stack([PIXELS] * 2), slices=3)] == [PIXELS.shape] * 2


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (lambda x, y: {"left": x, "right": x}, "'left', 'right'"),
        (lambda x, y: {"image": x, "img": x}, "which of an item's keys"),
        (lambda x, y: (y, x), "does not start with its picture"),
        (lambda x, y: (x, y, y + 1), "which of 2 values"),
        (lambda x, y: ([x, x], y), "2 views"),
    ],
)
def test_what_is_ambiguous_gets_a_message(item, words):
    for images in (Items(item), DataLoader(Items(item), 2)):
        with pytest.raises(vitviz.VitvizError, match=words):
            seen(images)


def test_a_limit_loads_only_its_sample_whatever_the_shuffle():
    plain, loaded = Items(lambda x, y: (x, y)), Items(lambda x, y: (x, y))
    chosen = seen(plain, limit=3, seed=4)
    assert chosen == seen(DataLoader(loaded, 2, shuffle=True), limit=3, seed=4) != seen(Items(plain.item), limit=3)
    assert plain.loaded == loaded.loaded == [value for value, _ in chosen] and len(chosen) == 3
    assert seen(DataLoader(plain, 2, sampler=SubsetRandomSampler([7, 2, 5]))) == [PAIRS[2], PAIRS[5], PAIRS[7]]


def test_an_image_folder_gives_paths_and_class_names(photos):
    dataset = ImageFolder(photos, v2.Compose([v2.Resize((8, 8)), v2.PILToTensor()]))
    found = [(one.name, one.label, one.number) for one in examples_of(DataLoader(Subset(dataset, [4, 1]), 2))]
    assert found == [("b/3.png", "b", 1), ("a/2.png", "a", 0)]
    dataset.target_transform = lambda number: 1 - number
    assert [one.label for one in examples_of(dataset)] == [1, 1, 1, 0, 0, 0]


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
@pytest.mark.parametrize("loader_type", [DataLoader, Own])
def test_a_look_in_the_middle_of_an_epoch_changes_no_draw(loader_type, options):
    def noisy(x, y):
        return x + random.random() + np.random.rand() + torch.rand(()), y

    def draws(look):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        loader = loader_type(Items(noisy), 4, shuffle=True, generator=torch.Generator().manual_seed(2), **options)
        drawn = []
        for _ in range(2):
            for pixels, _ in loader:
                drawn += [pixels.sum().item(), random.random(), np.random.rand(), torch.rand(()).item()]
                if look and len(drawn) == 8:
                    assert seen(loader) == seen(loader) and len({value % 1 for value, _ in seen(loader)}) == 10
        return drawn

    assert draws(look=True) == draws(look=False)


def test_a_survey_keeps_labels(model, photos, tmp_path):
    of_folder = vitviz.survey(model, photos)
    assert of_folder["label"][::9].tolist() == list("aaabbb") and list(of_folder)[:3] == ["model", "image", "label"]
    assert vitviz.survey(model, DataLoader(ImageFolder(photos), 4, True, collate_fn=list)).equals(of_folder)
    assert vitviz.survey(model, photos, limit=1)["label"].iloc[0] in "ab"
    assert "label" not in vitviz.survey(model, photos / "a") and "label" not in vitviz.survey(
        model, noise_picture(9, 9)
    )
    (tmp_path / "labels.csv").write_text("file,label\n0.png,7\n2.png,8\n4.png,7\n")
    assert vitviz.survey(model, photos / "a", labels=tmp_path / "labels.csv")["label"][::9].tolist() == [7, 8, 7]


def test_floats_with_no_word_on_them_stop_a_survey_at_once(model):
    with pytest.raises(vitviz.VitvizError, match="normalized=True"):
        vitviz.survey(model, [noise_picture(9, 9), PIXELS[0]])


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["up/cat/1.png", "up/dog/old/2.png"], ["cat", "dog"]),
        (["train/cat/1.png", "val/cat/2.png", "val/dog/3.png"], ["cat", "cat", "dog"]),
        (["train/1.png", "val/2.png"], []),
        (["cat/1.png", "dog/2.png", "3.png"], []),
        (["cat/1.png", "cat/2.png"], []),
    ],
)
def test_class_folders(names, labels):
    assert list(class_folders(names).values()) == labels


NAMES = ["x/01.jpg", "x/02.jpg", "y/é 3.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "x/01.jpg,cat\nx/02.jpg,dog\ny/é 3.jpg,cat",
        "\ufeffPets;;\r\n\r\nAge;Label ;File\r\n3;cat;01.JPG\r\n4;dog;02.JPG\r\n5;cat;e\u0301 3.JPG\r\nTotal;3;\r\n",
        ",id,breed\n0,01,cat\n1,02,dog\n2,é 3,cat\n",
        'path\tclass\nC:\\data\\x\\01.jpg\t"cat"\nC:\\data\\x\\02.jpg\tdog\nC:\\data\\y\\é 3.jpg\tcat\n',
        "image,cat,dog\n01,1.0,0.0\n02,0.0,1.0\né 3,1.0,0.0\nelse,0.0,1.0\n",
    ],
)
def test_tables_of_labels(text):
    assert labels_of(NAMES, InputFile("t.csv", text.encode())) == dict(zip(NAMES, ["cat", "dog", "cat"], strict=True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("file,age,kind\n01.jpg,3,cat\n", "which column"),
        ("file,label\n01.jpg,cat\n01.jpg,dog\n", "two labels"),
        ("file,label\n01.jpg,cat, tabby\n", "more cells"),
        ("file,label\n09.jpg,cat\n", "none of the pictures"),
        ("file,label\n02.jpg,cat\n", "x/02.jpg or z/02.jpg"),
    ],
)
def test_unclear_tables_of_labels(text, words):
    with pytest.raises(vitviz.VitvizError, match=words):
        labels_of([*NAMES, "z/02.jpg"], InputFile("t.csv", text.encode()))


@pytest.mark.parametrize("labels", [["007", "8", None], ["=cat", "NA", "a, b"], [3, -1, 3], [0.5, 2.0, None]])
def test_labels_come_back_from_a_saved_table(model, tmp_path, labels):
    table = vitviz.survey(model, [(noise_picture(9, 9, at), label) for at, label in enumerate(labels)])
    (tmp_path / "t.csv").write_bytes(to_csv(table))
    assert vitviz.read_table(tmp_path / "t.csv")["label"].equals(table["label"])
    assert table["label"][::9].dropna().tolist() == [label for label in labels if label is not None]


def test_a_loader_of_inputs_is_fed_as_it_is(model, module):
    pixels = torch.randn(6, 3, 64, 64)
    loader = DataLoader(TensorDataset(pixels, TARGETS[:6]), 4, shuffle=True)
    table = vitviz.survey(model, loader, normalized=True)
    on_cls = torch.stack(timm_attention(module, pixels)[0], 1)[..., 1:, 0].mean(-1).detach()
    np.testing.assert_allclose(table["extra_share"], on_cls.flatten(), atol=1e-5)
    assert table[["image", "label"]][::9].to_numpy().tolist() == [[f"item {at}", at % 3] for at in range(6)]
    of_loader, of_batch = (vitviz.cka(model, model, images, normalized=True)["cka"] for images in (loader, pixels))
    np.testing.assert_allclose(of_loader, of_batch, atol=1e-5)


@pytest.mark.parametrize("text", [",id,label\n0,2,1\n1,0,2\n2,1,0\n", "label,file\n1,2.png\n2,0.png\n0,1.png\n"])
def test_other_numbers_are_not_taken_for_numbered_files(text):
    labels = labels_of(["0.png", "1.png", "2.png"], InputFile("t.csv", text.encode()))
    assert labels == {"2.png": 1, "0.png": 2, "1.png": 0}


def test_a_monai_loader_of_volumes():
    from monai.data import DataLoader, Dataset
    from monai.networks.nets import ViT

    model = vitviz.load(lively(ViT(1, (16, 32, 32), 8, 32, 32, 2, 2, classification=True)), size=(16, 32, 32))
    volumes = torch.randn(3, 1, 16, 32, 32)
    items = Dataset([{"image": volume, "label": at} for at, volume in enumerate(volumes)])
    table = vitviz.survey(model, DataLoader(items, batch_size=2), normalized=True).query("label == 2")
    np.testing.assert_allclose(table["entropy"], vitviz.survey(model, volumes[2], normalized=True)["entropy"], 1e-5)
