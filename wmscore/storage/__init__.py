"""Files, their versions, and the record store."""

from wmscore.storage.files import *  # noqa: F403
from wmscore.storage.remote import paying_for  # noqa: F401
