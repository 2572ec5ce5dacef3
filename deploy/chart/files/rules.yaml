# Written by `npx vitest run test/release/chart-files -u`. Do not edit.
- apiGroups:
    - ""
  resources:
    - secrets
  verbs:
    - get
    - list
    - watch
- apiGroups:
    - kubecred.dev
  resources:
    - links
  verbs:
    - get
    - list
    - watch
    - create
- apiGroups:
    - kubecred.dev
  resources:
    - links/status
  verbs:
    - patch
- apiGroups:
    - ""
  resources:
    - events
  verbs:
    - create
- apiGroups:
    - coordination.k8s.io
  resources:
    - leases
  verbs:
    - create
- apiGroups:
    - coordination.k8s.io
  resources:
    - leases
  resourceNames:
    - kubecred-controller
  verbs:
    - get
    - update
