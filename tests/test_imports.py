"""The package's modules import each other in no circle, not even inside functions."""

from graphlib import TopologicalSorter

import grimp


def test_no_circle_of_imports():
    graph = grimp.build_graph("dromodels", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # This raises CycleError, which lists the modules of a circle.
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)
