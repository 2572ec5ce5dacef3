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
                  description: The remote's address, as the control plane reaches it.
                  pattern: ^https://
                certificateAuthorityData:
                  type: string
                  description: The remote's CA, as base64 of PEM.
                tlsServerName:
                  type: string
                  description: The name in the remote's certificate, if it is not that of server.
                renewer:
                  type: string
                  description: How tokens are renewed. By default, anchor.
                  enum:
                    - anchor
                    - rolling
                    - federated
                admissionPolicy:
                  type: boolean
                  description: Have the remote refuse the renewer any token but a bound one.
                consumers:
                  type: array
                  description: The programs that get a login. Each has an identity of its own.
                  items:
                    type: object
                    properties:
                      for:
                        type: string
                        description: The program, which decides the Secret's format.
                        enum:
                          - k8ssandra
                          - k8ssandra-mounted
                          - argocd
                          - flux
                          - capi
                          - istio
                          - kubeconfig
                          - token
                      namespace:
                        type: string
                        description: Where its Secret is, on the control plane.
                      secretName:
                        type: string
                        description: In place of the usual name of its Secret.
                      labels:
                        type: object
                        description: More labels for its Secret.
                        additionalProperties:
                          type: string
                      project:
                        type: string
                        description: "For argocd: the one project that can use the cluster."
                      duration:
                        type: string
                        description: The token lifetime to ask for, such as 24h or 30d.
                      remoteNamespace:
                        type: string
                        description: The namespace of its account on the remote. By default, the same name as namespace.
                      serviceAccount:
                        type: string
                        description: An existing account on the remote, in place of a dedicated one.
                      rights:
                        type: array
                        description: Its roles on the remote. There are none by default.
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
                              description: Where the role applies. By default, in remoteNamespace.
                              items:
                                type: string
                            clusterWide:
                              type: boolean
                              description: Bind the ClusterRole in every namespace.
                    required:
                      - for
                      - namespace
                  minItems: 1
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
                  description: Ready is True while every consumer can log in and its token can be renewed.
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
                        format: date-time
                    required:
                      - type
                      - status
                expiresAt:
                  type: string
                  description: When the first of the tokens expires.
                renewAt:
                  type: string
                  description: When the first of the tokens is renewed.
                code:
                  type: string
                  description: kubecred's error code, while the link is not ready.
                fix:
                  type: string
                  description: What to do about it.
                warnings:
                  type: array
                  description: What may stop a consumer, although its token works.
                  items:
                    type: string
          required:
            - spec
