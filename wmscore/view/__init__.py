"""`wmscore view`: the report, served with every clip of the run."""
