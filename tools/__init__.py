"""Scripts that turn the notebooks into the site, the handouts and the PDF."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# At the default of 2,000 allocations, the garbage collector scans the same modules, doctrees and
# figures again and again. Sphinx, the kernels and pytest use this threshold instead.
GC_THRESHOLD = 100_000
SET_GC_THRESHOLD = f"__import__('gc').set_threshold({GC_THRESHOLD})"
