# The Service is headless. A cluster IP balances connections, and a gRPC client uses only one, so
# all of its calls would reach the same pod.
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
    - {name: http, port: 8080, targetPort: http, appProtocol: https}
