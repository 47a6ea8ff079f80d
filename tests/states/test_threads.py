"""Fits run side by side, and so does the parser."""

import gc
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

from statewise.states import parse


def test_parsing_is_safe_in_threads():
    text = " + ".join(['log1p(sum(rain, "7D"))[t-1]'] * 20)

    def nested(depth):
        return nested(depth - 1) if depth else str(parse(text))

    def switch_threads(phase, details):
        time.sleep(0.001)

    filters, thresholds = list(warnings.filters), gc.get_threshold()
    gc.callbacks.append(switch_threads)
    gc.set_threshold(100, 1000, 1000)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(nested, range(24))) == {text}
    finally:
        gc.callbacks.remove(switch_threads)
        gc.set_threshold(*thresholds)
    assert warnings.filters == filters
