"""Networks as lists of layers: the CNN, the MLP on mini-batches, inspection and export."""
