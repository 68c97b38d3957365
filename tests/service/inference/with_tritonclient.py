"""Calls a server with tritonclient. It reads a job as JSON, and prints what each transport gave."""

import json
import sys

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, triton_to_np_dtype

job = json.load(sys.stdin)


def call(module, address, request_id, **encoding):
    # The client leaves a binary request's length in this dict, so each route has its own.
    headers = {"authorization": f"Bearer {job['token']}"}
    client = module.InferenceServerClient(address)
    as_json = {"as_json": True} if module is tritonclient.grpc else {}
    metadata = client.get_model_metadata("loans", headers=headers, **as_json)
    assert client.get_server_metadata(**as_json)["name"] == "loe-serve"
    inputs = []
    for name, datatype, values in job["inputs"]:
        inputs.append(module.InferInput(name, [len(values)], datatype))
        inputs[-1].set_data_from_numpy(np.array(values, triton_to_np_dtype(datatype)), **encoding)
    names = [output["name"] for output in metadata["outputs"]]
    outputs = [module.InferRequestedOutput(name, **encoding) for name in names]
    result = client.infer(
        "loans",
        inputs,
        outputs=outputs if encoding else None,
        request_id=request_id,
        headers=headers,
    )
    try:
        client.infer("loans", inputs[:1], headers=headers)
    except InferenceServerException as error:
        refusal = error.message()
    return {
        "health": [
            client.is_server_live(),
            client.is_server_ready(),
            client.is_model_ready("loans", headers=headers),
            client.is_model_ready("absent", headers=headers),
        ],
        "id": result.get_response(**as_json)["id"],
        "outputs": {name: result.as_numpy(name).tolist() for name in names},
        "refusal": refusal,
    }


answers = [
    call(tritonclient.grpc, job["grpc"], job["id"]),
    call(tritonclient.http, job["http"], job["id"]),
    call(tritonclient.http, job["http"], job["id"], binary_data=False),
]
print(json.dumps(answers, default=bytes.decode))
