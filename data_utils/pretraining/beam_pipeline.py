"""Runs the tasks of all_tasks.py on Apache Beam, which only schedules them.

What passes between the steps is pickled bytes, so that a worker decides itself how it loads TensorFlow.
"""

import functools
import os
import pickle
import shlex
import uuid
from collections import Counter
from collections.abc import Iterator
from typing import Any

from xlnet import files
from xlnet.data_utils.pretraining import workers
from xlnet.data_utils.pretraining.all_tasks import Job
from xlnet.data_utils.pretraining.manifest import Manifest, read_manifest
from xlnet.data_utils.pretraining.prepare import warn_of_overlap
from xlnet.data_utils.pretraining.record_writer import RecordWriter
from xlnet.errors import AccessError, InputError
from xlnet.lazy import required

METRICS_NAMESPACE = "xlnet"
_LOCAL_RUNNERS = ("direct", "switchingdirect", "fnapi")
_LOCAL_OPTIONS = ("--direct_running_mode=multi_processing", "--default_sdk_harness_log_level=ERROR")


def prepare_on_beam(job: Job, runner: str, beam_options: str = "") -> list[Manifest]:
    """Runs the job with a Beam runner, waits for its end, and returns the manifests."""
    beam = import_beam()
    paths = [job.config.save_dir, *(part.path for share in job.shares for part in share)]
    if "dataflow" in runner.lower() and (local := [path for path in paths if "://" not in path]):
        raise InputError(
            f"Dataflow's machines can't reach {local[0]}. Give `input_glob` and `save_dir` in a bucket."
        )
    # A runner hands back nothing but metrics, and wraps an error in its own. So the last step leaves a file.
    outcome_path = os.path.join(job.config.save_dir, f"beam-{uuid.uuid4().hex[:8]}.json")
    packed = pickle.dumps(job)
    files.check_writable(job.config.save_dir)
    pipeline = _new_pipeline(
        runner, beam_options, min(len(job.shares), job.config.workers or workers.available_cores())
    )
    _ = (
        pipeline
        | "Tasks" >> beam.Create([pickle.dumps(task) for task in range(len(job.shares))])
        | "Check the corpus" >> beam.Map(_attempt, "check", packed)
        | "Wait for all checks" >> beam.combiners.ToList()
        | "Stop at a fault" >> beam.FlatMap(_all_or_the_faults)
        | "Share out" >> beam.Reshuffle()
        | "Write records" >> beam.Map(_attempt, "write", packed)
        | "Wait for all records" >> beam.combiners.ToList()
        | "Publish" >> beam.Map(_publish, packed, outcome_path)
    )
    try:
        result = pipeline.run()
        result.wait_until_finish()
        outcome = files.read_json(outcome_path)
    except Exception as error:  # each runner has its own
        reason = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise InputError(
            f"the pipeline failed on {runner}: {reason}\nOnce that is put right, the same command does what is missing."
        ) from None
    finally:
        files.remove(outcome_path)
    if "fault" in outcome:
        raise InputError(outcome["fault"])
    warn_of_overlap(job.config, dict(enumerate(outcome["names"])))
    job.report(_counters(result) or Counter(outcome["counts"]))
    return [read_manifest(RecordWriter(job.config.folder, name).manifest_path) for name in outcome["names"]]


def import_beam() -> Any:
    return required("apache_beam", extra="beam")


def _new_pipeline(runner: str, beam_options: str, processes: int) -> Any:
    beam = import_beam()
    is_local = runner.lower().removesuffix("runner") in _LOCAL_RUNNERS
    own = [*_LOCAL_OPTIONS, f"--direct_num_workers={processes}"] if is_local else []
    try:
        options = beam.options.pipeline_options.PipelineOptions([*own, *shlex.split(beam_options)])
        return beam.Pipeline(_local_runner(options) if is_local else runner, options)
    except (ValueError, ImportError, SystemExit) as error:
        reason = "its reason is above." if isinstance(error, SystemExit) else error
        raise InputError(
            f"Beam refuses `runner={runner}` with `beam_options={beam_options!r}`: {reason}"
        ) from None


def _local_runner(options: Any) -> Any:
    """Beam's runner for several local processes. Its DirectRunner would download one, or else take a single thread."""
    from apache_beam.portability.api import beam_provision_api_pb2
    from apache_beam.runners.portability import portable_runner
    from apache_beam.runners.portability.fn_api_runner import fn_runner

    encoded = portable_runner.JobServiceHandle.encode_pipeline_options(options.get_all_options())
    for_workers = beam_provision_api_pb2.ProvisionInfo(pipeline_options=encoded)
    return fn_runner.FnApiRunner(provision_info=fn_runner.ExtendedProvisionInfo(for_workers))


@functools.lru_cache(maxsize=1)
def _job(packed: bytes) -> Job:
    workers.load_tensorflow()
    return pickle.loads(packed)


def _attempt(item: bytes | str, step: str, packed: bytes) -> bytes | str:
    """Returns a step's pickled result, or the message of a fault in the input, which no retry would mend."""
    if isinstance(item, str):
        return item
    try:
        result = getattr(_job(packed), step)(pickle.loads(item))
    except AccessError:
        raise
    except InputError as error:
        return str(error)
    for name, count in getattr(result, "counts", {}).items():
        import_beam().metrics.Metrics.counter(METRICS_NAMESPACE, name).inc(count)
    return pickle.dumps(result)


def _all_or_the_faults(results: list[bytes | str]) -> Iterator[bytes | str]:
    yield from [each for each in results if isinstance(each, str)] or results


def _publish(results: list[bytes | str], packed: bytes, outcome_path: str) -> None:
    if faults := [each for each in results if isinstance(each, str)]:
        files.write_json(outcome_path, {"fault": min(faults)})
        return
    job = _job(packed)
    written = sorted(
        (pickle.loads(each) for each in results if isinstance(each, bytes)),
        key=lambda each: each.manifest.task,
    )
    job.publish(written)
    counts: Counter[str] = sum((each.counts for each in written), Counter())
    files.write_json(outcome_path, {"names": [each.name for each in written], "counts": counts})


def _counters(result: Any) -> Counter[str]:
    """Empty on a runner that has no committed metrics, which count a retried task once."""
    wanted = import_beam().metrics.MetricsFilter().with_namespace(METRICS_NAMESPACE)
    return Counter(
        {
            each.key.metric.name: each.committed
            for each in result.metrics().query(wanted)["counters"]
            if each.committed
        }
    )
