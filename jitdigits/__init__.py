"""What the jitdigits scripts share. The public names are listed in docs/api.md."""

__version__ = "0.5.0"
