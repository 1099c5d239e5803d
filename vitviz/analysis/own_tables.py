"""A table of CKA or of patterns, read back for its recipe."""

import pandas as pd

from vitviz.files import InputFile


def read_own_table(file: InputFile) -> pd.DataFrame:
    """As vitviz wrote it, with the apostrophe that guards a name in a spreadsheet removed."""
    names = dict.fromkeys(("model", "model_a", "model_b"), lambda name: name.removeprefix("'"))
    with file.open() as stream:
        return pd.read_csv(stream, converters=names)
