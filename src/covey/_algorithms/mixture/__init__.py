"""Gaussian mixtures, fitted by expectation-maximization (EM).

Tables of log densities and responsibilities have one row per component and one column per sample. Each module
imports only those before it:

- `gaussians`: parameters, sufficient statistics, and the M step from one to the other.
- `softmax`: responsibilities from log densities.
- `monomials`: log densities and statistics by one matrix product each. Fast, but subject to cancellation.
- `differences`: the same from each sample's difference to each mean. Accurate anywhere, and suits wide rows.
- `passes`: the fused E and M steps, and predictions, over a block matrix, by whichever of those two applies.
- `fit`: initialization and iteration, as scikit-learn defines them.
- `em`: the cluster search's mixtures, which add a uniform background and priors, on a sample in memory.
"""
