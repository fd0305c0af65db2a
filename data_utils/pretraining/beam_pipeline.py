"""Runs the steps of task_records.py on Apache Beam, which only schedules them."""

import logging
import os
import shlex
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from xlnet import files, json_files
from xlnet.data_utils.pretraining import workers
from xlnet.data_utils.pretraining.chunks import CorpusReader
from xlnet.data_utils.pretraining.corpus_tasks import CorpusTask
from xlnet.data_utils.pretraining.record_writer import publish
from xlnet.data_utils.pretraining.task_records import check_task, write_task
from xlnet.errors import AccessError, InputError
from xlnet.lazy import OnFirstUse, required

logger = logging.getLogger(__name__)

METRICS_NAMESPACE = "xlnet"
_CONSOLE = "https://console.cloud.google.com/dataflow/jobs"
_LOCAL_RUNNERS = ("direct", "switchingdirect", "fnapi")
_LOCAL_OPTIONS = ("--direct_running_mode=multi_processing", "--default_sdk_harness_log_level=ERROR")

beam = OnFirstUse(lambda: required("apache_beam", extra="beam"))


def run_on_beam(reader: CorpusReader, tasks: Sequence[CorpusTask]) -> Counter[str]:
    """Runs the tasks, waits for their end, and returns the sum of their counts."""
    config, runner = reader.config, reader.config.runner
    paths = [config.save_dir, *(part.path for task in tasks for part in task.parts)]
    if "dataflow" in runner.lower() and (local := [path for path in paths if not files.is_remote(path)]):
        raise InputError(
            f"Dataflow's machines can't reach {local[0]}. Give `input_glob` and `save_dir` in a bucket."
        )
    # A runner hands back nothing but metrics, and wraps an error in its own. So the last step leaves a file.
    outcome_path = os.path.join(config.save_dir, f"beam-{uuid.uuid4().hex[:8]}.json")
    files.check_writable(config.save_dir)
    processes = min(len(tasks), config.workers or workers.available_cores())
    pipeline = _new_pipeline(runner, config.beam_options, processes)
    _ = (
        pipeline
        | "Tasks" >> beam.Create(tasks)
        | "Check the corpus" >> beam.Map(_attempt, check_task, reader)
        | "Wait for all checks" >> beam.combiners.ToList()
        | "Stop at a fault" >> beam.FlatMap(lambda results: _faults(results) or results)
        | "Distribute" >> beam.Reshuffle()
        | "Write records" >> beam.Map(_attempt, write_task, reader)
        | "Wait for all records" >> beam.combiners.ToList()
        | "Publish" >> beam.Map(_publish, reader, outcome_path)
    )
    try:
        _wait_for(pipeline.run(), pipeline.options)
        outcome = json_files.read(outcome_path)
    except Exception as error:  # each runner has its own
        reason = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise InputError(
            f"the pipeline failed on {runner}: {reason}\nOnce that is put right, the same command does what is missing."
        ) from None
    finally:
        files.remove(outcome_path)
    if "fault" in outcome:
        raise InputError(outcome["fault"])
    return Counter(outcome["counts"])


def _wait_for(job: Any, options: Any) -> None:
    """A job on other machines outlives this process and is paid for, so Ctrl-C cancels it."""
    try:
        if hasattr(job, "job_id"):
            cloud = options.view_as(beam.options.pipeline_options.GoogleCloudOptions)
            address = f"{_CONSOLE}/{cloud.region}/{job.job_id()}?project={cloud.project}"
            logger.info("The Dataflow job %s is at %s. Ctrl-C cancels it.", job.job_id(), address)
        job.wait_until_finish()
    except KeyboardInterrupt:
        try:
            job.cancel()
            logger.info("The job is being cancelled. The same command does what is missing.")
        except Exception as error:  # each runner has its own
            logger.warning("The job may still be running (%s). Cancel it in the runner's console.", error)
        raise


def _new_pipeline(runner: str, beam_options: str, processes: int) -> Any:
    is_local = runner.lower().removesuffix("runner") in _LOCAL_RUNNERS
    own = [*_LOCAL_OPTIONS, f"--direct_num_workers={processes}"] if is_local else []
    own.append("--no_pipeline_type_check")  # Beam 2.60 fails on annotations such as list[Any]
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


def _attempt(task: Any, step: Callable[..., Any], reader: CorpusReader) -> Any:
    """Returns a step's result, or the message of a fault in the input, which no retry would mend."""
    if isinstance(task, str):  # a fault that the step before found
        return task
    workers.load_tensorflow()
    try:
        result = step(reader, task)
    except AccessError:
        raise
    except InputError as error:
        return str(error)
    for name, count in getattr(result, "counts", {}).items():
        beam.metrics.Metrics.counter(METRICS_NAMESPACE, name).inc(count)
    return result


def _faults(results: list[Any]) -> list[str]:
    return sorted(result for result in results if isinstance(result, str))


def _publish(results: list[Any], reader: CorpusReader, outcome_path: str) -> None:
    if faults := _faults(results):
        json_files.write(outcome_path, {"fault": faults[0]})
        return
    workers.load_tensorflow()
    written = sorted(results, key=lambda task: task.manifest.task)
    counts = publish(reader.config.folder, written, reader.tokenizer.model_bytes)
    json_files.write(outcome_path, {"counts": counts})
