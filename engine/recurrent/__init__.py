"""Recurrent cells, with the parameter names and gate orders of RETURNN."""

from dimflow.engine.recurrent.cells import CELLS, Cell, CellSpec
from dimflow.engine.recurrent.running import CellResult, run_cell

__all__ = ["CELLS", "Cell", "CellResult", "CellSpec", "run_cell"]
