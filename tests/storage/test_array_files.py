import gc
import inspect
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from taskrec.storage.folder import Folder


def test_threads_load_arrays_though_collections_switch_between_them(tmp_path):
    folder, thresholds = Folder.at(tmp_path), gc.get_threshold()
    folder.save_arrays("part", {"ids": np.arange(3), "more": np.ones(2)})

    def load(depth):
        return load(depth - 1) if depth else folder.load_arrays("part", "ids")["ids"].tolist()

    def pause_while_parsing(*_):
        if (caller := inspect.currentframe().f_back) and caller.f_code.co_name == "parse":
            time.sleep(0.002)

    gc.callbacks.append(pause_while_parsing)
    gc.set_threshold(5, 10_000, 10_000)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(load, range(100))) == [[0, 1, 2]] * 100
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
