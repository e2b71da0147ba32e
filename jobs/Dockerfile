# From the repository's root: docker build -f jobs/Dockerfile -t wmscore .
FROM python:3.11-slim-bookworm

# Ray's launcher reaches the workers with ssh and rsync, KubeRay probes them with wget, and torch compiles
# the VAE's fused kernel with gcc.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*

# torch's wheel brings its own CUDA libraries; the host supplies only the driver.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

WORKDIR /opt/wmscore
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY wmscore wmscore
RUN pip install --no-cache-dir --constraint constraints.txt . boto3 cryptography && rm -r wmscore build

COPY jobs jobs
ENV WMSCORE_JOB=/opt/wmscore/jobs/wm4vla.yaml
