"""Decision trees over clauses: the experts and surrogates of a league."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from loe_serve.model.clauses import Clause
from loe_serve.model.columns import Columns
from loe_serve.model.features import Feature
from loe_serve.model.values import Floats, Indices


@dataclass(frozen=True)
class Node:
    """A tree's node. A row goes to `yes` if the clause holds, and else to `no`. A leaf has none."""

    output: tuple[float, ...]
    rows: int
    clause: Clause | None = None
    yes: int = 0
    no: int = 0


@dataclass(frozen=True)
class Tree:
    """A decision tree as a list of nodes, with the root first."""

    nodes: tuple[Node, ...]

    @cached_property
    def node_outputs(self) -> Floats:
        return np.array([node.output for node in self.nodes])

    @property
    def clauses(self) -> list[Clause]:
        return [node.clause for node in self.nodes if node.clause]

    @property
    def depth(self) -> int:
        """The number of conditions on the longest path."""
        depths = [0] * len(self.nodes)
        for index, node in enumerate(self.nodes):
            if node.clause:
                depths[node.yes] = depths[node.no] = depths[index] + 1
        return max(depths)

    def leaves(self, columns: Columns) -> Indices:
        """The position of the leaf that each row reaches."""
        at = np.zeros(len(columns), dtype=np.intp)
        for index, node in enumerate(self.nodes):
            if node.clause:
                here = at == index
                at[here] = np.where(node.clause.mask(columns)[here], node.yes, node.no)
        return at

    def outputs(self, columns: Columns) -> Floats:
        return self.node_outputs[self.leaves(columns)]

    def paths(self, features: Mapping[str, Feature]) -> Iterator[tuple[int, tuple[Clause, ...]]]:
        """Each leaf's position, with the unmerged conditions that lead to it."""
        pending: list[tuple[int, tuple[Clause, ...]]] = [(0, ())]
        while pending:
            index, path = pending.pop()
            node = self.nodes[index]
            if node.clause is None:
                yield index, path
                continue
            pending.append(
                (node.no, (*path, node.clause.complement(features[node.clause.feature])))
            )
            pending.append((node.yes, (*path, node.clause)))
