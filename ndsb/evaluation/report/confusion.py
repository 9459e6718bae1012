"""A confusion matrix of many classes, cut into small ones of the classes that are taken for each other."""

from collections import Counter

LARGEST_GROUP = 16


def confused_groups(pairs: Counter[tuple[int, int]]) -> list[list[int]]:
    """The classes of these (label, answer) pairs. Groups with the most mistakes inside come first."""
    sizes, mixed = Counter[int](), Counter[tuple[int, int]]()
    for (label, answer), count in pairs.items():
        sizes[label] += count
        sizes[answer] += count
        if label != answer:
            mixed[min(label, answer), max(label, answer)] += count

    # Dividing by the sizes keeps a stray image or two from tying two common classes together.
    group_of = {index: [index] for index in sorted(sizes)}
    for one, other in sorted(mixed, key=lambda pair: (-(mixed[pair] ** 2) / (sizes[pair[0]] + sizes[pair[1]]), pair)):
        if group_of[one] is not group_of[other] and len(joined := group_of[one] + group_of[other]) <= LARGEST_GROUP:
            group_of.update(dict.fromkeys(joined, joined))

    inside = Counter[int]()
    for (one, other), count in mixed.items():
        inside[group_of[one][0]] += count * (group_of[one] is group_of[other])
    packed: list[list[int]] = []
    for first in sorted({group[0] for group in group_of.values()}, key=lambda first: (-inside[first], first)):
        if packed and len(packed[-1]) + len(group_of[first]) <= LARGEST_GROUP:
            packed[-1] += group_of[first]
        else:
            packed.append(group_of[first])
    return packed
