from . import evaluation as evaluation
from . import metrics as metrics
from . import plots as plots
from .errors import Refused as Refused
from .errors import WmscoreError as WmscoreError
from .probe.score import score_saved as score_saved
from .results.model import Results as Results
from .sweep.api import load as load
from .sweep.api import score as score

__version__: str
