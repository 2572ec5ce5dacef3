# Written by `npx vitest run test/release/chart-files -u`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: links.kubecred.dev
  labels:
    app.kubernetes.io/managed-by: kubecred
spec:
  group: kubecred.dev
  scope: Namespaced
  names:
    kind: Link
    listKind: LinkList
    plural: links
    singular: link
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Server
          type: string
          jsonPath: .spec.server
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Expires
          type: string
          jsonPath: .status.expiresAt
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          description: Logins to a remote cluster for programs on this one. It holds no secret.
          type: object
          properties:
            spec:
              type: object
              properties:
                server:
                  type: string
                  pattern: ^https://
                  description: The remote's address, from the control plane.
                certificateAuthorityData:
                  type: string
                  description: The remote's CA, as base64 of PEM.
                tlsServerName:
                  type: string
                  description: The name in the remote's certificate, if it is not that of server.
                renewer:
                  enum:
                    - anchor
                    - rolling
                    - federated
                  type: string
                  description: How tokens are renewed. By default, anchor.
                admissionPolicy:
                  type: boolean
                  description: Whether the renewer gets bound tokens only. By default, wherever it is supported.
                consumers:
                  type: array
                  items:
                    type: object
                    properties:
                      for:
                        enum:
                          - k8ssandra
                          - k8ssandra-mounted
                          - argocd
                          - flux
                          - capi
                          - istio
                          - kubeconfig
                          - token
                        type: string
                        description: The program that gets the login.
                      namespace:
                        type: string
                        description: Where its Secret is, on the control plane.
                      secretName:
                        type: string
                        description: In place of the usual name of its Secret.
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: More labels for its Secret.
                      project:
                        type: string
                        description: "For argocd: the one project that can use the cluster."
                      duration:
                        type: string
                        description: The token lifetime to ask for, such as 24h or 30d.
                      remoteNamespace:
                        type: string
                        description: Where its account is, on the remote. By default, as namespace.
                      serviceAccount:
                        type: string
                        description: An existing account on the remote, in place of a dedicated one.
                      rights:
                        type: array
                        items:
                          type: object
                          properties:
                            clusterRole:
                              type: string
                              description: A ClusterRole on the remote. Set either this or role.
                            role:
                              type: string
                              description: A Role in each of the namespaces.
                            namespaces:
                              type: array
                              items:
                                type: string
                              minItems: 1
                              description: Where the role applies. By default, in remoteNamespace.
                            clusterWide:
                              type: boolean
                              description: Bind the ClusterRole in every namespace.
                          required: []
                          x-kubernetes-validations:
                            - rule: has(self.role) != has(self.clusterRole)
                              message: Set exactly one of clusterRole and role.
                            - rule: "!has(self.clusterWide) || !self.clusterWide || !has(self.role)"
                              message: A Role applies in its own namespace only. Use clusterRole.
                            - rule: "!has(self.clusterWide) || !self.clusterWide || !has(self.namespaces)"
                              message: Set only one of clusterWide and namespaces.
                        maxItems: 1000
                        description: Its roles on the remote. There are none by default.
                    required:
                      - for
                      - namespace
                  minItems: 1
                  maxItems: 32
                  description: The programs that get a login.
              required:
                - server
                - consumers
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                    required:
                      - type
                      - status
                code:
                  type: string
                fix:
                  type: string
                server:
                  type: string
                renewer:
                  type: string
                renewerExpiresAt:
                  type: string
                expiresAt:
                  type: string
                renewAt:
                  type: string
                warnings:
                  type: array
                  items:
                    type: string
                targets:
                  type: array
                  items:
                    type: object
                    properties:
                      consumer:
                        type: string
                      namespace:
                        type: string
                      name:
                        type: string
                      expiresAt:
                        type: string
                      renewAt:
                        type: string
                      rights:
                        type: array
                        items:
                          type: object
                          properties:
                            kind:
                              enum:
                                - Role
                                - ClusterRole
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                            allows:
                              type: string
                          required:
                            - kind
                            - name
                    required:
                      - consumer
                      - namespace
                      - name
              required: []
          required:
            - spec
