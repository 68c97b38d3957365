"""Streams a file whose columns' kinds are already known, as they are to a trained model."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from loe_serve.errors import DataError
from loe_serve.model.features import Feature
from loe_serve.tables.categories import CategoryMatcher, match_spellings, missing_spellings
from loe_serve.tables.numeric import NumberParser
from loe_serve.tables.options import ReadOptions
from loe_serve.tables.table import TableFile


def read_chunks(
    path: str | Path,
    options: ReadOptions,
    *,
    numbers: Collection[str],
    categories: Mapping[str, Sequence[str]],
    carry: Collection[str] = (),
    optional: Collection[str] = (),
    features: Sequence[Feature] = (),
) -> Iterator[dict[str, np.ndarray]]:
    """Read the named columns of a file, a chunk of rows at a time.

    The columns in `numbers` are float64 with NaN for missing. Those in `categories`, which gives
    the known categories of each, hold str or None. Those in `carry` are plain text, unless they are
    also in `numbers` or `categories`. A column in `optional` may be absent from the file.
    A column that one of the model's `features` names is read with that feature's unit or spellings.

    This call raises any fault in the header. A fault in a row is raised when its chunk is reached.
    """
    table = TableFile(path, options)
    by_name = {feature.name: feature for feature in features}
    positions = {
        name: table.position(
            name, "the model" if name in numbers or name in categories else "--carry"
        )
        for name in (*numbers, *categories, *carry)
        if name in table or name not in optional
    }
    # Names are matched in any case, so two features could both match one column of the file.
    owners: dict[int, str] = {}
    for name in (*numbers, *categories):
        if name in positions and (owner := owners.setdefault(positions[name], name)) != name:
            raise DataError(
                f"the model has both {owner!r} and {name!r}, and the file has only one such column"
            )
    for name in numbers:
        if name in positions and table.is_text(positions[name]):
            warnings.warn(f"--text has no effect on {name!r}, which must be a number", stacklevel=1)
    matchers = {
        name: CategoryMatcher(known, missing_spellings(options, is_text=table.is_text(position)))
        for name, known in categories.items()
        if (position := positions.get(name)) is not None
    }

    def chunks() -> Iterator[dict[str, np.ndarray]]:
        parser = None
        for block in table.blocks(positions.values()):
            columns = {name: table.column(block, at) for name, at in positions.items()}
            parser = parser or NumberParser(
                options, table.delimiter, [columns[name] for name in numbers if name in columns]
            )
            chunk = {}
            for name, column in columns.items():
                if name in numbers:
                    chunk[name] = parser.parse(column, by_name.get(name))
                elif name in by_name and by_name[name].forgiving:
                    chunk[name] = match_spellings(column, by_name[name].spellings, options)
                elif name in matchers:
                    chunk[name] = matchers[name].match(column)
                else:
                    texts = pc.utf8_trim_whitespace(column.text())
                    chunk[name] = texts.to_numpy(zero_copy_only=False)
            yield chunk

    return chunks()
