"""What the jitdigits scripts share. The public names are listed in docs/api.md."""

import jitdigits.compat  # noqa: F401 (it keeps the names of earlier releases importable)
