"""What the networks share. base.py has their class, and dense_network.py and layered_network.py
its two kinds: one that steps through single images, and one that is a list of layers."""

from jitdigits.network.dense_network import DenseNetwork
from jitdigits.network.layered_network import LayeredNetwork
from jitdigits.network.options import TrainingOptions
from jitdigits.network.schedules import file_order
from jitdigits.network.weights import Arrays, Buffers

__all__ = ["Arrays", "Buffers", "DenseNetwork", "LayeredNetwork", "TrainingOptions", "file_order"]
