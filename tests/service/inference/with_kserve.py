"""Calls a server with kserve's clients. It reads a job as JSON, and prints what each one gave."""

import asyncio
import json
import sys

import grpc
import httpx
import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.utils.numpy_codec import to_np_dtype

job = json.load(sys.stdin)
headers = {"authorization": f"Bearer {job['token']}"}


def request(inputs, binary):
    tensors = []
    for name, datatype, values in inputs:
        tensors.append(InferInput(name, [len(values)], datatype))
        tensors[-1].set_data_from_numpy(np.array(values, to_np_dtype(datatype)), binary)
    return InferRequest("loans", tensors, request_id=job["id"] if len(inputs) > 1 else None)


async def call(client, base, options, binary):
    named = {"model_name": "loans"} if base else {}
    result = await client.infer(*base, request(job["inputs"], binary), **named, **options)
    try:
        await client.infer(*base, request(job["inputs"][:1], binary), **named, **options)
    except (grpc.RpcError, httpx.HTTPStatusError) as error:
        refusal = str(error)
    return {
        "health": [
            await client.is_server_live(*base),
            await client.is_server_ready(*base),
            await client.is_model_ready(*base, "loans", **options),
            await client.is_model_ready(*base, "absent", **options),
        ],
        "id": result.id,
        "outputs": {output.name: output.as_numpy().tolist() for output in result.outputs},
        "refusal": refusal,
    }


async def main():
    rest = InferenceRESTClient(RESTConfig(protocol="v2"))
    async with rest, InferenceGRPCClient(job["grpc"]) as rpc:
        routes = [
            (rpc, [], {"headers": tuple(headers.items())}),
            (rest, [f"http://{job['http']}"], {"headers": headers}),
        ]
        return [
            await call(client, base, options, binary)
            for client, base, options in routes
            for binary in (False, True)
        ]


print(json.dumps(asyncio.run(main()), default=bytes.decode))
