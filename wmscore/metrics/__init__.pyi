from .attentive import AttentiveProbe, attentive_probe
from .chamfer import chamfer_distance
from .control import first_success, path_length, progress, smoothness, spl
from .frechet import frechet_distance
from .images import psnr, ssim
from .kernel import kernel_distance
from .neighbours import knn_accuracy
from .prediction import rollout_error
from .probes import Probe, linear_probe
from .pusht import pusht_coverage
from .ranks import lidar, rankme
from .rates import Rate, success_rate
from .regression import r2_score
from .retrieval import recall_at_k, topk_accuracy

__all__ = [
    "AttentiveProbe",
    "Probe",
    "Rate",
    "attentive_probe",
    "chamfer_distance",
    "first_success",
    "frechet_distance",
    "kernel_distance",
    "knn_accuracy",
    "lidar",
    "linear_probe",
    "path_length",
    "progress",
    "psnr",
    "pusht_coverage",
    "r2_score",
    "rankme",
    "recall_at_k",
    "rollout_error",
    "smoothness",
    "spl",
    "ssim",
    "success_rate",
    "topk_accuracy",
]
