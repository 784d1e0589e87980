"""Each stage: a driver that submits batches, beside the tasks that workers run."""
