apiVersion: v2
name: nodesweep
description: Deletes the dead pods that a node reboot leaves behind
type: application
# make dist stamps both versions.
version: 0.0.0-dev
appVersion: dev
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
