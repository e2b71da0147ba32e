"""cluster.yaml and jobs/, as far as they can be checked without a cloud."""

import re
from importlib.metadata import version

import pytest
import yaml

import wmscore
from tests.conftest import ROOT
from wmscore.cli.run import settings_from
from wmscore.sweep.settings import Settings, read_settings

CLUSTER = yaml.safe_load((ROOT / "cluster.yaml").read_text())

as_in_the_image = pytest.mark.skipif(
    f"ray=={version('ray')}" not in (ROOT / "constraints.txt").read_text().split(),
    reason="cluster.yaml is for the pinned packages, which its image has",
)


@as_in_the_image
def test_the_cluster_passes_rays_validation_and_takes_no_unsafe_default():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(CLUSTER)
    validate_config(config)
    assert not re.search(r"0\.0\.0\.0|ray-wheels", str(config))
    head, *workers = config["available_node_types"].values()
    assert "InstanceMarketOptions" not in head["node_config"]
    assert [(w["min_workers"], w["node_config"]["InstanceMarketOptions"]) for w in workers] == [
        (0, {"MarketType": "spot"})
    ] * 4
    assert [w["resources"]["CPU"] for w in workers if "GPU" in w["resources"]] == [0] * 3


@as_in_the_image
@pytest.mark.parametrize("node", CLUSTER["available_node_types"].values())
def test_each_node_is_a_valid_ec2_request_with_a_role_that_exists(node):
    import botocore.session
    from botocore.validate import validate_parameters

    request = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances")
    validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, request.input_shape)
    assert node["node_config"]["InstanceType"] in request.input_shape.members["InstanceType"].enum
    profile = node["node_config"]["IamInstanceProfile"]["Name"]
    assert f"InstanceProfileName: {profile}," in (ROOT / "jobs/aws/account.yaml").read_text()


def test_the_accounts_template_passes_cfn_lint():
    from cfnlint.api import lint

    assert lint((ROOT / "jobs/aws/account.yaml").read_text(), regions=[CLUSTER["provider"]["region"]]) == []


def test_every_job_file_loads():
    jobs = {path.stem: read_settings(path, {}) for path in (ROOT / "jobs").glob("*.yaml")}
    assert jobs.keys() == {"wm4vla", "quick-cpu", "rollouts"}
    assert {"latent_l2", "drift", "jitter", "quality"} < set(jobs["wm4vla"].metrics)


def test_the_rayjob_has_a_token_and_a_deadline():
    job = yaml.safe_load((ROOT / "jobs/kuberay/rayjob.yaml").read_text())["spec"]
    assert job["rayClusterSpec"]["authOptions"] == {"mode": "token"} and job["activeDeadlineSeconds"] > 0


def test_the_readmes_data_is_not_uploaded_with_the_working_folder():
    ignored = (ROOT / ".gitignore").read_text().split()
    assert {"/wm4vla/", "/runs/", "/weights/", "/scores/", ".venv/"} <= set(ignored)


@pytest.mark.parametrize(("folder", "workers"), [("runtime_resources/working_dir_files/pkg", 2), ("home", 1)])
def test_a_shipped_job_file_replaces_the_images(tmp_path, monkeypatch, folder, workers):
    for place, count in (("opt", 1), (folder, 2)):
        (tmp_path / place / "jobs").mkdir(parents=True)
        (tmp_path / place / "jobs/night.yaml").write_text(f"benchmark: /b\nout: /o\nworkers: {count}\n")
    monkeypatch.setenv("WMSCORE_JOB", str(tmp_path / "opt/jobs/night.yaml"))
    monkeypatch.chdir(tmp_path / folder)
    assert settings_from(None, dict.fromkeys(Settings.model_fields)).workers == workers


def test_the_rayjob_and_the_cluster_name_this_version_and_its_ray():
    cluster = yaml.safe_load((ROOT / "jobs/kuberay/rayjob.yaml").read_text())["spec"]["rayClusterSpec"]
    groups = cluster["headGroupSpec"], *cluster["workerGroupSpecs"]
    assert {g["template"]["spec"]["containers"][0]["image"] for g in groups} == {CLUSTER["docker"]["image"]}
    assert CLUSTER["docker"]["image"].endswith(f":{wmscore.__version__}")
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
