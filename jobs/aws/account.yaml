AWSTemplateFormatVersion: "2010-09-09"
Description: The bucket, image repository and roles that wmscore's cluster.yaml names.

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: !Sub wmscore-${AWS::AccountId}

  Images:
    Type: AWS::ECR::Repository
    Properties:
      RepositoryName: wmscore
      ImageTagMutability: IMMUTABLE

  NodeAccess:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket
            Resource: !GetAtt Bucket.Arn
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:AbortMultipartUpload]
            Resource: !Sub ${Bucket.Arn}/*
          # A sweep deletes only the object with which it tests a folder, and its results' spare copy.
          - Effect: Allow
            Action: s3:DeleteObject
            Resource: [!Sub "${Bucket.Arn}/*.probe-*", !Sub "${Bucket.Arn}/*/.staged/*"]
          - Effect: Allow
            Action: ecr:GetAuthorizationToken
            Resource: "*"
          - Effect: Allow
            Action: [ecr:BatchGetImage, ecr:GetDownloadUrlForLayer, ecr:BatchCheckLayerAvailability]
            Resource: !GetAtt Images.Arn

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [!Ref NodeAccess]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      ManagedPolicyArns: [!Ref NodeAccess]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: autoscaler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["ec2:Describe*", "ec2:RunInstances", "ec2:CreateTags"]
                Resource: "*"
              - Effect: Allow
                Action: ec2:TerminateInstances
                Resource: "*"
                Condition:
                  StringEquals: {"aws:ResourceTag/ray-cluster-name": wmscore}
              - Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt WorkerRole.Arn
              # An account's first spot request creates this role.
              - Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: "*"
                Condition:
                  StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: wmscore-worker, Roles: [!Ref WorkerRole]}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: wmscore-head, Roles: [!Ref HeadRole]}
