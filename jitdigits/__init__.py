"""What the jitdigits scripts share. The public names are listed in docs/api.md."""
