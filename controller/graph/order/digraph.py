"""Walks over a directed graph of numbered nodes, in linear time and without recursion."""

from collections.abc import Sequence

Edges = Sequence[Sequence[int]]
"""The successors of each node."""


def reverse(edges: Edges) -> list[list[int]]:
    predecessors: list[list[int]] = [[] for _ in edges]
    for node, successors in enumerate(edges):
        for successor in successors:
            predecessors[successor].append(node)
    return predecessors


def postorder(edges: Edges) -> list[int]:
    """Every node, after its successors unless it shares a cycle with them."""
    seen = [False] * len(edges)
    finished = []
    for root in range(len(edges)):
        if seen[root]:
            continue
        seen[root] = True
        stack = [(root, iter(edges[root]))]
        while stack:
            node, successors = stack[-1]
            for successor in successors:
                if not seen[successor]:
                    seen[successor] = True
                    stack.append((successor, iter(edges[successor])))
                    break
            else:
                finished.append(node)
                stack.pop()
    return finished


def components(edges: Edges) -> list[int]:
    """Numbers the strongly connected components so that no edge leads to a lower number."""
    predecessors = reverse(edges)
    numbers = [-1] * len(edges)
    for number, root in enumerate(reversed(postorder(edges))):
        stack = [root]
        while stack:
            node = stack.pop()
            if numbers[node] < 0:
                numbers[node] = number
                stack.extend(predecessors[node])
    return numbers
