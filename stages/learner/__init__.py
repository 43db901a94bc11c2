"""The TQC update. Only its backends' catalog needs pydantic, so it runs on a bare GPU machine."""
