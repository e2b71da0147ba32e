from . import evaluation as evaluation
from . import metrics as metrics
from . import plots as plots
from .declarations import Column as Column
from .declarations import FeatureSet as FeatureSet
from .errors import Refused as Refused
from .errors import WmscoreError as WmscoreError
from .evaluator.evaluator import Evaluator as Evaluator
from .inputs.video import Clip as Clip
from .networks.catalogue import Network as Network
from .options import Options as Options
from .probe.score import score_saved as score_saved
from .report.folder import Results as Results
from .report.folder import load as load
from .schema import Null as Null
from .schema import Record as Record
from .scorers.base import Metric as Metric
from .scorers.function import metric as metric
from .scorers.pair import Pair as Pair
from .sweep.api import score as score

__version__: str
