"""Files, their versions, and the record store."""

from wmscore.storage.files import *  # noqa: F403
