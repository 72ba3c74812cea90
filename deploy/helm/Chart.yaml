apiVersion: v2
name: nodesweep
description: Deletes the dead pods that a node reboot leaves behind
type: application
# The binary, make dist and the changelog's first heading follow this.
version: &version 0.1.0
appVersion: *version
kubeVersion: ">=1.30.0-0"
annotations:
  artifacthub.io/license: Apache-2.0
