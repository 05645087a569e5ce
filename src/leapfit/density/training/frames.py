"""Axes in which a table may be easier to model one column at a time."""

from __future__ import annotations

import numpy as np


def whitener(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Lower triangular, so that each column is freed only of those before it."""
    shares, dim = weights / weights.sum(), rows.shape[1]
    gaps = np.clip(rows, -30, 30) - shares @ np.clip(rows, -30, 30)
    covariance = (gaps.T * shares) @ gaps
    # With few rows for the columns, the smallest variances are far too small.
    ridge = 1e-10 + 0.1 * min(1, dim * (shares @ shares)) ** 4
    return np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(dim)))


def frames(rows: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The user's columns and the independent components, each whitened and with causes first."""
    eye = np.eye(rows.shape[1])
    if len(eye) < 2:
        return [eye]
    white = whitener(rows, weights)
    order = _causes_first(rows, weights)
    components = _independent_components(rows @ white.T, weights, rng) @ white
    return [
        whitener(rows[:, order], weights) @ eye[order],
        components[_causes_first(rows @ components.T, weights)],
    ]


def _independent_components(
    white: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Symmetric FastICA."""
    shares, dim = (weights / weights.sum()).astype(np.float32), white.shape[1]
    white = (white - shares @ white).astype(np.float32)
    weighted, rotation = white * shares[:, None], np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    for _ in range(100):
        bent = np.tanh(white @ rotation.T.astype(np.float32))
        left, _, right = np.linalg.svd(
            bent.T @ weighted - (1 - shares @ bent**2)[:, None] * rotation
        )
        rotation, before = left @ right, rotation
        if np.abs((rotation * before).sum(1)).min() > 1 - 1e-6:
            break
    return rotation


def _causes_first(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """First the columns that predict the others' means and spreads better than the reverse."""
    count, dim = rows.shape
    bins = int(np.clip(count // 50, 2, 12))
    ranks, shares = rows.argsort(0).argsort(0), weights / weights.sum()
    gains = np.zeros((dim, dim))
    overall = np.log(shares @ (rows - shares @ rows) ** 2 + 1e-12)
    for i in range(dim):
        member = (ranks[:, i] * bins // count == np.arange(bins)[:, None]) * shares
        mass = member.sum(1, keepdims=True)
        variances = member @ rows**2 / mass - (member @ rows / mass) ** 2
        gains[i] = overall - mass[:, 0] @ np.log(np.maximum(variances, 1e-12))
    return np.argsort((gains.T - gains).sum(1), kind="stable")
