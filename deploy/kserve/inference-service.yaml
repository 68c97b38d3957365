# An example. Callers name a model by its file, so loans.loe answers at /v2/models/loans.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: loans
spec:
  predictor:
    minReplicas: 2
    model:
      modelFormat: {name: loe}
      runtime: loe-serve
      protocolVersion: v2
      storageUri: pvc://loe-models/loans
