apiVersion: v2
name: custody
description: Keeps the conversations, files and credentials of multi-user AI assistants and agents
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
