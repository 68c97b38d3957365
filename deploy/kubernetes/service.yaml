# Headless: a cluster IP balances connections, and gRPC sends every call down one.
# Callers dial dns:///loe-serve:50051 with the round_robin policy.
apiVersion: v1
kind: Service
metadata:
  name: loe-serve
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: loe-serve}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
