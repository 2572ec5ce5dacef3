apiVersion: v2
name: kubecred
description: The controller that keeps the tokens of kubecred's links to remote clusters fresh
type: application
version: 0.3.0
appVersion: 0.3.0
