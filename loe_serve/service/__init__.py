"""The decision service.

`runtime` decides and records, and knows no transport. `grpc` carries calls to it over the network.
`processes` runs the two together, in one process or in several.
"""
