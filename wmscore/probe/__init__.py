"""`wmscore probe`: the library's measures over arrays that were saved for each checkpoint."""
