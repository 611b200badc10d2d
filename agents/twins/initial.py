"""The first weights of SB3's networks."""

import math

from agents.policies.network import Network
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.compiled.arithmetic import reorderable_add
from gym_bandits.streams import Streams, draw


def orthogonal(network: Network, random: Streams, last_gain: float) -> None:
    """Each layer is a random rotation, times √2 or for the last its gain. Biases stay 0."""
    layers = network.layers.split(network.parameters)
    for place, (weights, _) in enumerate(layers, 1):
        inputs, outputs = weights.shape[1:]
        rows = draw(random, inputs * outputs, normal=True).reshape(random.runs, *sorted((inputs, outputs)))
        _orthonormalise(rows)
        weights[:] = (last_gain if place == len(layers) else math.sqrt(2)) * (rows if inputs < outputs else rows.mT)


def uniform(network: Network, random: Streams) -> None:
    """torch's default: weights and biases within ±1/√inputs."""
    for weights, biases in network.layers.split(network.parameters):
        for array in (weights, biases[:, : weights.shape[2]]):
            array[:] = (2 * draw(random, array[0].size, normal=False).reshape(array.shape) - 1) / math.sqrt(
                weights.shape[1]
            )


@entry
def _orthonormalise(matrices: Array) -> None:
    """Gram and Schmidt's method, on the rows of each."""
    for rows in matrices:
        for place in range(len(rows)):
            row = rows[place]
            for earlier in range(place + 1):
                other = rows[earlier]
                dot = 0.0
                for column in range(len(row)):
                    dot = reorderable_add(dot, row[column] * other[column])
                if earlier < place:
                    for column in range(len(row)):
                        row[column] -= dot * other[column]
                else:
                    scale = 1 / math.sqrt(dot)
                    for column in range(len(row)):
                        row[column] *= scale
