"""AMD's tools, as modules to run: ``python -m rocm_kpack.tools.NAME``."""
