"""Runs models on onnxruntime's CPU in another process, since some inputs crash it."""

import multiprocessing
from contextlib import suppress

import onnxruntime

_SECONDS = 10  # After this long, a run counts as hung.
_FORKS = "forkserver" in multiprocessing.get_all_start_methods()
_CONTEXT = multiprocessing.get_context("forkserver" if _FORKS else "spawn")
_CONTEXT.set_forkserver_preload([__name__])


def _work(model, feeds, results):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = None
    for feed in feeds:
        try:
            session = session or onnxruntime.InferenceSession(model, options, enable_fallback=0)
            results.send(session.run(None, feed))
        except Exception as error:
            results.send(str(error))


def outputs_or_errors(model, feeds):
    """Return for each feed the outputs, or else what went wrong, as a string."""
    found = []
    while left := feeds[len(found) :]:
        results, theirs = _CONTEXT.Pipe(duplex=False)
        process = _CONTEXT.Process(target=_work, args=(model.SerializeToString(), left, theirs))
        process.start()
        theirs.close()
        with results, suppress(EOFError):
            while results.poll(_SECONDS):
                found.append(results.recv())
        process.kill()
        process.join()
        if len(found) < len(feeds):
            found.append("the process crashed or hung")
    return found
