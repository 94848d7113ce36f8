"""Python runs this at start-up, because `kernelscope run` puts its folder on PYTHONPATH.

It takes itself off the path again and gives way to any other sitecustomize. Every version of Python
can read it.
"""

import os
import sys

folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)

if sys.version_info >= (3, 9):
    with open(os.path.join(folder, "frameworks.py"), "rb") as source:
        exec(compile(source.read(), source.name, "exec"), {"__name__": "kernelscope"})

# Python 2 would empty this module as soon as nothing held it.
this = sys.modules.pop("sitecustomize")
# If there is none, `site` expects this very error.
import sitecustomize  # noqa: F401
