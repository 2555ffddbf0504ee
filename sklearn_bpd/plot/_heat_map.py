"""The heat map of standardized cluster means."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.image import AxesImage

# The limit of the color scale, in standard deviations.
_MAX_COLOR_LIMIT = 3.0


def draw_heat_map(
    ax: Axes, standardized_means: np.ndarray, **colorbar_options: Any
) -> tuple[AxesImage, Colorbar]:
    """Draw the matrix `standardized_means` on `ax`, and return the image and its colorbar."""
    max_magnitude = np.abs(standardized_means).max()
    color_limit = float(np.clip(max_magnitude, 1.0, _MAX_COLOR_LIMIT))
    image = ax.imshow(
        standardized_means,
        cmap="RdBu_r",
        vmin=-color_limit,
        vmax=color_limit,
        aspect="auto",
        interpolation="none",
    )
    ax.grid(False)
    extend = "both" if max_magnitude > color_limit else "neither"
    colorbar = ax.figure.colorbar(image, ax=ax, extend=extend, **colorbar_options)
    colorbar.set_label("Standard deviations\nfrom the overall mean", size="small")
    colorbar.ax.tick_params(labelsize="small")
    return image, colorbar


def get_contrasting_color(image: AxesImage, value: float) -> str:
    """Return black or white, whichever is legible on the color of `value` in `image`."""
    return "white" if abs(value) > 0.6 * image.get_clim()[1] else "black"
