"""Graph measures from their definitions."""


def compute_modularity(weights, labels, resolution=1):
    degrees = weights.sum(axis=1)
    excess = weights - resolution * degrees[:, None] * degrees / degrees.sum()
    return excess[labels[:, None] == labels].sum() / degrees.sum()
