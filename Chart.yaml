apiVersion: v2
name: registry
version: 0.1.0
description: Owns how a Kubernetes cluster pulls its images.
