"""From a sampled mean update and the exact gradient to a verdict that claims no more than the sample shows."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array

_WIDEST_LENGTH_MARGIN = 0.25
_LEAST_COSINE = 0.99
_LEAST_JUDGED_SHARE = 0.95


class BiasCheck(NamedTuple):
    """It prints as its `verdict`. The arrays are [observation, action]."""

    mean_update: Array
    standard_error: Array
    gradient: Array
    biased: bool  # Shown to be.
    off: Array  # The components whose mean update is not the gradient.
    unknown: Array  # Those that the policy tries too seldom to tell.
    unbiased: bool  # Shown to be, or nearly. With too few samples, it is neither.
    is_aligned: bool  # Shown to be the gradient times a positive number, or nearly.
    length: float  # Of the mean update along the gradient, as a share of the gradient's own.
    cosine: float
    verdict: str

    def __repr__(self) -> str:
        return self.verdict


class Sample(NamedTuple):
    """Of the mean update, and of its length along the gradient."""

    mean: Array
    error: Array
    length: float
    length_error: float


class Scales(NamedTuple):
    gradient: Array
    along: Array  # The judged part of the gradient, over its squared length.
    unknown: Array
    least_error: Array  # What the model says that the standard error must be, whatever the sample has missed.
    rounding: Array
    threshold: float  # In standard errors.


def judge(sample: Sample, scales: Scales, judges_length: bool) -> BiasCheck:
    """Each component is tested, and so is the length, in which many small departures add up."""
    (mean, _, length, length_error) = sample
    (gradient, along, unknown, least_error, rounding, threshold) = scales
    error = np.maximum(sample.error, least_error)
    off = ~unknown & (np.abs(mean - gradient) > threshold * error + rounding)
    least_length_error = float(np.linalg.norm((np.abs(along) * least_error).sum(1)))
    margin = threshold * max(length_error, least_length_error) + (np.abs(along) * rounding).sum()
    differs = bool(off.any() or (along.any() and abs(length - 1) > margin))

    scaled_error = np.maximum(sample.error, abs(length) * least_error) + length_error * np.abs(gradient)
    astray = ~unknown * np.abs(mean - length * gradient) / (threshold * scaled_error + rounding)
    turns = differs and bool(astray.max() > 1 or length <= -threshold * length_error)
    cosine, lowest_cosine = _cosines(sample, scales)
    sees_enough = along.any() and (gradient[~unknown] ** 2).sum() >= _LEAST_JUDGED_SHARE * (gradient**2).sum()
    is_aligned = bool(sees_enough and not turns and lowest_cosine >= _LEAST_COSINE)
    biased = differs if judges_length else turns
    unbiased = bool(sees_enough and not differs and margin <= _WIDEST_LENGTH_MARGIN) if judges_length else is_aligned

    check = BiasCheck(mean, error, gradient, biased, off, unknown, unbiased, is_aligned, length, cosine, "")
    share = f"{length:.3g} ± {2 * length_error:.1g} of the length"
    seen = f"a cosine of {cosine:.3g} and {share}" if not np.isnan(cosine) else share if along.any() else ""
    if turns:
        text = _another_direction(check, seen, astray if length > 0 else np.abs(mean - gradient) * ~unknown)
    elif biased and is_aligned:
        text = f"Biased: the right direction, at {share}."
    elif biased:
        text = f"Biased, at {seen}. It would take more samples to tell whether the direction is right."
    elif unbiased:
        bounds = f"{margin:.1%} of the length, and {threshold * error[~unknown].max():.2g} in each component"
        text = f"Unbiased, to within {bounds}." if judges_length else f"The right direction, at {seen}."
    else:
        text = "Cannot tell: the gradient is too small for this many samples."
        if seen:
            text += f" They show {seen}."
    return check._replace(verdict=text)


def _cosines(sample: Sample, scales: Scales) -> tuple[float, float]:
    """Its estimate and its lower bound. Noise alone would lengthen the part of the update across the gradient."""
    if not (scales.along.any() and sample.length):
        return np.nan, -1.0
    variances = sample.error**2 * ~scales.unknown
    parallel = sample.length / np.linalg.norm(scales.along)
    across = max(((sample.mean - sample.length * scales.gradient)[~scales.unknown] ** 2).sum() - variances.sum(), 0)
    doubt = 2 * np.sqrt(2 * (variances.sum(1) ** 2).sum())  # An observation's components move together.
    return float(parallel / np.sqrt(parallel**2 + across)), float(parallel / np.sqrt(parallel**2 + across + doubt))


def _another_direction(check: BiasCheck, seen: str, departures: Array) -> str:
    worst = np.argsort(-departures, None, kind="stable")[: min(3, np.count_nonzero(departures))]
    scale, name = (check.length, f"{check.length:.3g} × the gradient") if check.length > 0 else (1, "the gradient")
    lines = [
        f"  observation {cell[0]}, action {cell[1]}: {check.mean_update[cell]:.3g} ± "
        f"{2 * check.standard_error[cell]:.1g}, where {name} is {scale * check.gradient[cell]:.3g}"
        for cell in zip(*np.unravel_index(worst, departures.shape), strict=True)
    ]
    return "\n".join([f"Biased: another direction{f', at {seen}' * bool(seen)}. The worst components:", *lines])
