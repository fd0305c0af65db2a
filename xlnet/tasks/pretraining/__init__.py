"""Pretraining on the records of `xlnet prepare`.

records = pretraining.read("records")
task = pretraining.Task(xlnet.XLNetConfig.base(), records, mem_len=384)
"""

from xlnet.data_utils.pretraining.corpus_to_records import prepare
from xlnet.data_utils.pretraining.finding import open_records as read
from xlnet.data_utils.pretraining.record_set import RecordSet as Dataset
from xlnet.tasks.pretraining.task import PretrainingTask as Task

__all__ = ["Dataset", "Task", "prepare", "read"]
