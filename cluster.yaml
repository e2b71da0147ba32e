# An AWS cluster for `ray up`. docs/cluster.md fills in the account (000000000000) and the AMI.
cluster_name: wmscore
max_workers: 12
idle_timeout_minutes: 3
# By default the nodes of a type come in waves of 1, 1, 2 and 4.
upscaling_speed: 100
auth_mode: token

provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a,us-west-2b,us-west-2c
  # End idle nodes. Stopped ones would keep their disks, and cost money.
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: 000000000000.dkr.ecr.us-west-2.amazonaws.com/wmscore:0.1.0
  container_name: wmscore
  run_options:
    - --ulimit nofile=65536:65536
    - --env AWS_DEFAULT_REGION=us-west-2
    # With no GPU node up, only this tells a job that it should wait for one.
    - --env WMSCORE_DEVICE=cuda
    - --env WMSCORE_WEIGHTS=s3://wmscore-000000000000/weights

head_node_type: head
available_node_types:
  # On demand, since the driver runs here. It offers no CPUs, so no actor competes with the driver.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: wmscore-head}
      <<: &machine
        ImageId: ami-00000000000000000
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      InstanceType: m6a.4xlarge
      IamInstanceProfile: {Name: wmscore-worker}
      InstanceMarketOptions: {MarketType: spot}
      <<: *machine
  # GPU nodes offer no CPUs, so no other work can start one or keep it alive. Where the first type has no spot
  # capacity, a sweep asks for the fallbacks in turn. All three have bfloat16; the last two have 24 GB.
  gpu:
    min_workers: 0
    max_workers: 8
    priority: 1
    resources: {CPU: 0, GPU: 1}
    node_config:
      InstanceType: g6e.2xlarge
      <<: &spot
        IamInstanceProfile: {Name: wmscore-worker}
        InstanceMarketOptions: {MarketType: spot}
        <<: *machine
  fallback_1:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 0, GPU: 1, fallback_1: 1}
    node_config: {InstanceType: g5.2xlarge, <<: *spot}
  fallback_2:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 0, GPU: 1, fallback_2: 1}
    node_config: {InstanceType: g6.2xlarge, <<: *spot}

initialization_commands:
  - >-
    aws ecr get-login-password --region us-west-2
    | docker login --username AWS --password-stdin 000000000000.dkr.ecr.us-west-2.amazonaws.com

# The image has everything. Left out, these would install a nightly Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
