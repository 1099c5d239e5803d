"""A file's first frame as it is stored, for masks."""

from typing import BinaryIO

from PIL import Image

from vitviz.files import InputFile
from vitviz.images import chosen_frames
from vitviz.images.deep import Deep
from vitviz.images.photos import opened as opened
from vitviz.options import Reading


def decode(stream: BinaryIO, name: str, notes: list[str]) -> Image.Image | Deep:
    with chosen_frames(InputFile(name, stream.read()), Reading(), None) as choice:
        notes += choice.notes
        return choice.frames.photo(0) if choice.frames.photo else choice.read()
