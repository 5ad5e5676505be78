"""Draw docs/directions.png: python -m tools.draw_directions"""

import numpy as np

from jitdigits import datasets, features
from jitdigits.kernels.directions import direction_planes
from jitdigits.plots.figures import new_figure, show

if __name__ == "__main__":
    image, count = datasets.load().train.images[0], features.DIRECTIONS
    direction_planes(image, planes := np.empty((*image.shape, count)))
    samples = features.directions(image[None], 1).reshape(features.GRID, features.GRID, count)
    figure = new_figure(11, 2)
    places = figure.add_gridspec(2, count + 2)
    show(figure.add_subplot(places[:, :2]), image)
    for d in range(count):
        title = f"{360 * d // count}°"
        show(figure.add_subplot(places[0, d + 2]), planes[..., d], title, vmax=planes.max())
        show(figure.add_subplot(places[1, d + 2]), samples[..., d], vmax=samples.max())
    figure.savefig("docs/directions.png")
