# The kubelet's probes come from the pod's own node, which a NetworkPolicy never blocks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: loe-serve-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: loe-serve}
  policyTypes: [Ingress]
  ingress:
    # Callers: the pods of this namespace, and of each namespace that has this label.
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {loe-serve/caller: "true"}
      ports:
        - {port: grpc}
        - {port: http}
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: metrics}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: loe-serve-egress
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [loe-serve, loe-jobs]}
  policyTypes: [Egress]
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # PostgreSQL and PgBouncer, at any address. Add a `to` that names your database.
    - ports:
        - {port: 5432}
        - {port: 6432}
