"""Loops over steps, and beam search, which is a loop whose state has one more dim."""

from dimflow.engine.loops.beam import Beam, Hypotheses, beam_search
from dimflow.engine.loops.loop import LoopResult, run_loop, scan
from dimflow.engine.loops.step import Step
from dimflow.engine.loops.transducer import transducer_search

__all__ = ["Beam", "Hypotheses", "LoopResult", "Step", "beam_search", "run_loop", "scan", "transducer_search"]
