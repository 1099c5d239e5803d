"""Class names as they are published give the same names, or the cause."""

import pytest

from vitviz.errors import VitvizError, VitvizWarning
from vitviz.files import InputFile
from vitviz.models.labels import class_index, imagenet_labels, names_in, read_labels

NAMES = ("tench, Tinca tinca", "chien é", "3D printer")
IDS = ("n01440764", "n01443537", "n01484850")


def read(text, name="labels"):
    return read_labels(InputFile(name, text if isinstance(text, bytes) else text.encode()))


def lines(form, *, first=0, order=(0, 1, 2)):
    return "".join(form.format(number=at + first, name=NAMES[at], id=IDS[at]) + "\n" for at in order)


@pytest.mark.parametrize(
    "text",
    [
        "cat\nchien é\n",
        "\ufeffcat\r\nchien é \r\n\r\n\r\n",
        "cat\rchien é",
        "0\xa0cat\n1\xa0chien\xa0é",
        '0,cat\n1,"chien\né"',
        '["cat", "chien é"]',
        '\ufeff{"1": "chien é", "0": "cat"}',
        '{"chien é": 1, "cat": 0}',
        '{"chien é": "1", "cat": "0"}',
        '{"id2label": {"0": "cat", "1": "chien é"}}',
        '{"0": ["n01", "cat"], "1": ["n02", "chien é"]}',
        '{"2": "chien é", "1": "cat"}',
        '{"classes": ["cat", "chien é"]}',
        '{"n01440764": "cat", "n01443537": "chien é"}',
        '[["n01", "cat"], ["n02", "chien é"]]',
        '[{"id": 2, "name": "chien é", "kind": "pet"}, {"id": 1, "name": "cat", "kind": "pet"}]',
        "{0: 'cat',\n 1: \"chien é\"}",
        "CLASSES = (\n    'cat',  # the first\n    'chien é',\n)\n",
        "['cat', 'chien é']",
        "names:\n  0: cat\n  1: chien é\n",
        "ClassId,SignName\n0,cat\n1,chien é\n",
        ",0\n0,cat\n1,chien é\n",
        "name,colour\ncat,grey\nchien é,brown\n",
        "name,count\ncat,2\nchien é,1\n",
        "num_images,class\n70,cat\n50,chien é\n",
        "label,class_name\n1,chien é\n0,cat\n",
        "count,index,label\n50,1,chien é\n70,0,cat\n,,\n",
    ],
)
def test_label_files(text):
    assert read(text) == ("cat", "chien é")


NUMBERED = [
    "{number},{name}",
    '{number},"{name}"',
    "{number}, {name}",
    '"{name}",{number}',
    "{name},{number}",
    "{number};{name}",
    "{number}\t{name}",
    "{number},{id},{name}",
    "{number} {name}",
    "{number} {id} {name}",
    "{number}: '{name}',",
    "{number}. {name}",
    "{name}: {number}",
]


@pytest.mark.parametrize("form", NUMBERED)
@pytest.mark.parametrize("first", [0, 1])
def test_numbered_lines(form, first):
    assert read(lines(form, first=first)) == NAMES


@pytest.mark.parametrize("form", NUMBERED)
def test_numbers_give_the_order(form):
    assert read(lines(form, order=(2, 0, 1))) == NAMES


@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("", "{id} {name}"),
        ("", "{id}\t{name}"),
        ("", '{id},"{name}"'),
        ("", '"{name}"'),
        ("name\n", '"{name}"'),
        ("id, name\n", "{number}, {name}"),
        ("Nummer;Klasse\n", "{number};{name}"),
        ("index\twnid\tname\n", "{number}\t{id}\t{name}"),
    ],
)
def test_headings_and_ids_are_not_names(heading, form):
    assert read(heading + lines(form), "labels.csv") == NAMES


@pytest.mark.parametrize(
    "names",
    [
        NAMES,
        ("tench, Tinca tinca", "goldfish, Carassius auratus"),
        ("tench,Tinca tinca", "goldfish,Carassius auratus"),
        ("label, tag", "cat, kitten", "dog, puppy"),
        ("0", "1", "2"),
        ("2", "1"),
        ("0 - zero", "1 - one"),
        ("1 star", "2 stars", "3 stars"),
        ("10 cents", "50 cents", "1 euro"),
        ("1:1", "4:3", "16:9"),
        ("0.5", "1.5"),
        ("0,5 l", "1,5 l"),
        ("1,2-dioxane", "1,4-dioxane"),
        ("grade 0", "grade 1"),
        ("[background]", "cat"),
        ("label", "bottle"),
        ('12" record', "'s-Hertogenbosch"),
        IDS,
    ],
)
def test_plain_names_stay_whole(names):
    assert read("\n".join(names)) == names


@pytest.mark.parametrize("form", ["{name}", "{number},{name}", "{number} {name}", "{number}: {name}"])
def test_all_of_imagenet(form):
    names = imagenet_labels("imagenet-1k")
    assert read("\n".join(form.format(number=number, name=name) for number, name in enumerate(names))) == names


def test_digits_can_be_numbered_names():
    assert read("index,name\n0,7\n1,3\n") == ("7", "3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n\nb", "Line 2"),
        ("", "Line 1"),
        ("é".encode("cp1252"), "UTF-8"),
        ("a".encode("utf-16-le"), "UTF-8"),
        ("{", "JSON"),
        ("{'cat', 'dog'}", "no order"),
        ('{"0": "a", "2": "b"}', "no class 1"),
        ('{"1": "a", "3": "b"}', "no class 2"),
        ('{"0": null}', "Class 0 has no plain name"),
        ("index,name\n0,\n1,", "which column .* holds the names"),
        ('{"cat": "Katze"}', "'cat' has no class number"),
        ('{"a": 0, "b": 0}', "Class 0 has two names"),
        ("0,a\n2,b", "no class 1"),
        ("0: a\n0: b", "class 0 twice"),
        ("0,a\n1,\n2,c", "Name 2 .* is blank"),
        ("0,a\n1,b\n2", "'2'"),
        ("0,a\n1,b,c", "has 3 columns"),
        ("0,cat,pet\n1,cow,cattle", "which column .* holds the names"),
        ("0,1,cat\n1,0,dog", "which column .* numbers"),
        ("name,legs\ncat,2\ndog,3\ncow,1", "whether the column 'legs'"),
        ("n02119789 1 kit_fox\nn02100735 2 English_setter", "not sorted"),
    ],
)
def test_ambiguous_label_files_are_refused(text, message):
    with pytest.raises(VitvizError, match=message):
        read(text)


def test_only_given_labels_may_start_at_one():
    with pytest.warns(VitvizWarning, match="numbered from 1"):
        assert read_labels({1: "cat", 2: "dog"}) == ("cat", "dog")
    for stored in ({1: "cat", 2: "dog"}, {"cat": 1, "dog": 2}):
        with pytest.raises(VitvizError, match="no class 0"):
            names_in(stored, "class_to_idx")


def test_classes_by_name():
    labels = read_labels("imagenet")
    assert [class_index(target, labels) for target in ("Tabby", "tabby cat", "281", 281)] == [281] * 4
    for target, message in [("crane", "Several"), ("tabbby", "Did you mean tabby"), (1000, "0 to 999")]:
        with pytest.raises(VitvizError, match=message):
            class_index(target, labels)
