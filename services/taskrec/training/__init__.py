"""From a snapshot of events to a model version: functions of one partition, each followed by a merge."""
