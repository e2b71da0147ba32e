from . import evaluation as evaluation
from . import metrics as metrics
from . import plots as plots
from .api import load as load
from .api import score as score
from .errors import Refused as Refused
from .errors import WmscoreError as WmscoreError
from .probe.driver import score_saved as score_saved
from .results.model import Results as Results

__version__: str
