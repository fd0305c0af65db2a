"""A TPU for the real `tf.distribute.TPUStrategy`: logical CPU devices are its cores.

Only the resolver and the hardware are replaced. Every function that reaches the cores is checked first.

    python -m tests.helpers.tpu.stand_in HOSTS COMMAND --use_tpu ...

runs an `xlnet` command on it. The servers of a pod listen on every interface, so start one under `unshare -rn`.
"""

import contextlib
import sys
import types
from unittest import mock

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction

from tests.helpers import shortcuts
from tests.helpers.networks import enter_private_network
from tests.helpers.tpu import checks, clusters
from xlnet import main
from xlnet.cli import process

_FIRST_PORT = 20470


class _CoreName(str):
    """The name of a CPU device, which passes the strategy's one test for a TPU core."""

    def __contains__(self, part):
        return part == "device:TPU:" or super().__contains__(part)


class StandInTPU:
    def __init__(self, hosts=1, cores_per_host=2):
        """CPU:0 is each host itself, and the devices after it are its cores."""
        self.calls = []  # those that connect to it, with their arguments
        self.programs = []  # the names of the functions that it has checked and run
        self.hosts, self.cores_per_host = hosts, cores_per_host
        job = "worker" if hosts > 1 else "localhost"
        self.cores = [
            f"/job:{job}/replica:0/task:{host}/device:CPU:{core + 1}"
            for host in range(hosts)
            for core in range(cores_per_host)
        ]

    @contextlib.contextmanager
    def plugged_in(self):
        list_devices, call, twins = tf.config.list_logical_devices, AtomicFunction.call_flat, {}

        def list_with_cores(device_type=None):
            cores = [tf.config.LogicalDevice(core, "TPU") for core in self.cores]
            return list_devices(device_type) + (cores if device_type in (None, "TPU") else [])

        def call_on_cores(traced, *arguments):
            name = traced.name.decode()
            if not (tf.executing_eagerly() and clusters.reaches_tpu(name)):
                return call(traced, *arguments)
            if name not in twins:
                checks.check(traced, self.cores)
                self.programs.append(name)
                twin = clusters.for_cpu(name, self.cores)
                twins[name] = AtomicFunction(twin, context.context(), traced.function_type)
            with _without_grappler():
                return call(twins[name], *arguments)

        with (
            self._recorded(tf.distribute.cluster_resolver, "TPUClusterResolver", self._resolver),
            self._recorded(tf.config, "experimental_connect_to_cluster"),
            self._recorded(tf.tpu.experimental, "initialize_tpu_system", lambda resolver: None),
            self._recorded(tf.distribute.TPUStrategy, "__init__"),
            mock.patch.object(tf.config, "list_logical_devices", list_with_cores),
            mock.patch.object(AtomicFunction, "call_flat", call_on_cores),
        ):
            yield self

    def _recorded(self, owner, name, replacement=None):
        function = replacement or getattr(owner, name)

        def record_and_call(*args, **kwargs):
            self.calls.append(("TPUStrategy" if name == "__init__" else name, args, kwargs))
            return function(*args, **kwargs)

        return mock.patch.object(owner, name, record_and_call)

    def _resolver(self, **_):
        addresses = [f"127.0.0.1:{_FIRST_PORT + host}" for host in range(self.hosts)]
        if self.hosts == 1:
            resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(tf.train.ClusterSpec({}))
        else:
            cluster = tf.train.ClusterSpec({"worker": addresses})
            config = tf.compat.v1.ConfigProto(device_count={"CPU": self.cores_per_host + 1})
            self._servers = [
                tf.distribute.Server(cluster, "worker", i, config=config) for i in range(self.hosts)
            ]
            resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
                cluster, addresses[0], rpc_layer="grpc"
            )
        cores = [types.SimpleNamespace(name=_CoreName(core)) for core in self.cores]
        metadata = tf.tpu.experimental.TPUSystemMetadata(
            len(cores), self.hosts, self.cores_per_host, None, cores
        )
        resolver.get_tpu_system_metadata = lambda: metadata
        return resolver


@contextlib.contextmanager
def _without_grappler():
    """TensorFlow's graph optimiser leaves a TPU's functions alone too."""
    options = context.context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(options.config_proto_serialized)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    context.context().function_call_options = context.FunctionCallOptions(options.executor_type, config)
    try:
        yield
    finally:
        context.context().function_call_options = options


if __name__ == "__main__":
    process.prepare({"backend": None})
    shortcuts.trace_without_stacks()
    shortcuts.end_iterators_at_once()
    tpu = StandInTPU(hosts=int(sys.argv[1]))
    if tpu.hosts > 1:
        enter_private_network()
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 3)
    with tpu.plugged_in():
        sys.exit(main.run(sys.argv[2:]))
