import json
from http.client import HTTPConnection

import grpc
import numpy as np
import pytest
import yaml
from google.protobuf import descriptor_pool

from loe_serve import LoEClassifier, LoERegressor, RuleLoERegressor
from loe_serve.errors import DataError
from loe_serve.model.features import Feature, Kind
from loe_serve.service.inference.inputs import columns_request
from loe_serve.service.inference.proto_form import read_request
from loe_serve.service.inference.tensors import DATATYPES
from loe_serve.service.runtime.settings import Settings
from loe_serve.v1.inference_pb2 import InferRequest, InferResponse
from tests.conftest import ROOT
from tests.service.support import run_sql, running, small_model

INFER = "/v2/models/loans/infer"


def tensor(name, data, datatype="FP64", **changes):
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data} | changes


INCOME, DEBT = tensor("income", [5000, None]), tensor("debt", [10, 60], "INT32")
HOUSING = tensor("housing", ["own", ""], "BYTES")
INPUTS = [INCOME, DEBT, HOUSING]
ROWS = [
    {"income": 5000, "debt": 10, "housing": "own"},
    {"income": None, "debt": 60, "housing": None},
]
FIRED = [small_model().decide(row).rule.id for row in ROWS]


def send(service, path, body=None, **headers):
    connection = HTTPConnection(service.server.http_address)
    text = json.dumps(body) if isinstance(body, dict) else body
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", path, text, names)
    response = connection.getresponse()
    answer = response.status, json.load(response)
    connection.close()
    return answer


def infer(service, inputs=INPUTS, path=INFER, **more):
    status, answer = send(service, path, {"inputs": inputs} | more)
    assert status == 200, answer
    return {output["name"]: output["data"] for output in answer["outputs"]}


def infer_by_grpc(service, body):
    with grpc.insecure_channel(service.address) as channel:
        method = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        return InferResponse.FromString(method(body))


def decisions(service):
    return [record for record in service.records() if record["event"] == "decision"]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(small_model(), tmp_path_factory.mktemp("log") / "a.db", http_port=0) as service:
        yield service


def test_null_nan_and_empty_text_are_missing_and_a_column_may_be_nested(shared):
    plain = infer(shared, id="one")
    assert plain["rule_id"] == FIRED
    nested = tensor("income", [[5000], [float("nan")]], shape=[2, 1])
    assert (
        infer(shared, [nested, DEBT, tensor("housing", ["own", None], "BYTES")], id="one") == plain
    )


def test_outputs_come_as_they_are_asked_for(shared):
    chosen = infer(shared, outputs=[{"name": "rule_id"}, {"name": "prediction"}])
    assert list(chosen.items()) == [
        ("rule_id", FIRED),
        ("prediction", ["good", "bad"]),
    ]


def test_warnings_are_counted_for_each_row(shared):
    found = infer(shared, [INCOME, DEBT, tensor("housing", ["own", "boat"], "BYTES")])
    assert found["warning_count"] == [0, 1]


def test_a_large_request_is_answered_like_a_small_one(shared):
    spare = tensor("note", ["x" * 200_000] * 2, "BYTES")
    assert infer(shared, [*INPUTS, spare])["rule_id"] == FIRED
    status, answer = send(shared, INFER, {"inputs": [spare, spare]})
    assert (status, answer["error"]) == (400, "input 'note': it is given twice")


def test_a_version_is_a_digest(shared):
    digest = small_model().digest
    assert send(shared, "/v2/models/loans")[1]["versions"] == [digest]
    assert infer(shared, path=f"/v2/models/loans/versions/{digest}/infer")["model"] == ["loans"] * 2
    for path in ("loans/versions/1", "loans/versions/loans", "absent"):
        assert send(shared, f"/v2/models/{path}")[0] == 404
        assert send(shared, f"/v2/models/{path}/ready")[0] == 404
        assert send(shared, f"/v2/models/{path}/infer", {"inputs": INPUTS})[0] == 404


def test_one_row_may_name_its_subject_in_a_parameter(shared):
    inputs = [tensor(one["name"], one["data"][:1], one["datatype"]) for one in INPUTS]
    (decision_id,) = infer(shared, inputs, parameters={"subject_ref": "c-7"})["decision_id"]
    by_id = {record["decision_id"]: record for record in decisions(shared)}
    assert by_id[decision_id]["subject_ref"] == "c-7"


def with_income(**changes):
    return {"inputs": [INCOME | changes, DEBT, HOUSING]}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "Invalid JSON"),
        ("[]", 400, "the request"),
        ({"inputs": []}, 400, "no inputs"),
        ({"inputs": [DEBT, HOUSING]}, 400, "income"),
        ({"inputs": INPUTS, "id": 7}, 400, "id: "),
        ({"inputs": INPUTS, "outputs": [{"name": "score"}]}, 400, "no output 'score'"),
        ({"inputs": INPUTS, "parameters": {"subject_ref": "a"}}, 400, "single row"),
        ({"inputs": INPUTS, "parameters": {"omit_reasons": "no"}}, 400, "true or false"),
        ({"inputs": [*INPUTS, tensor("subject_ref", [1.5, 2])]}, 400, "whole numbers"),
        ({"inputs": [tensor(str(n), [1]) for n in range(1100)]}, 413, "inputs or more"),
        (with_income(datatype="FP128"), 400, "datatype"),
        (with_income(shape=[1, 2]), 400, "a tensor for each feature"),
        (with_income(shape=[-1]), 400, "shape"),
        (with_income(shape=[3]), 400, "needs 3 values"),
        (with_income(shape=[10**12]), 413, "the limit is 5,000"),
        (with_income(shape=[1], data=[1]), 400, "the first input has 1"),
        (with_income(data=["private", 1]), 400, "values of FP64"),
        (with_income(data=[True, 1]), 400, "values of FP64"),
        (with_income(data=[10**400, 1]), 400, "cannot hold"),
        (with_income(data=[float("inf"), 1]), 400, "finite"),
        (with_income(data=["private", "b"], datatype="BYTES"), 400, "takes a number"),
        (with_income(data=None), 400, "either data"),
        (with_income(data=None, parameters={"binary_data_size": 16}), 400, "binary_data_size"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause_and_no_value(shared, body, status, cause):
    got, answer = send(shared, INFER, body)
    assert got == status
    assert cause in answer["error"]
    assert "private" not in answer["error"]


def test_a_body_must_agree_with_its_headers(shared):
    text = json.dumps({"inputs": INPUTS})
    for body, headers, cause in [
        (text, {"inference_header_content_length": "-1"}, "within the body"),
        (text + "x", {"inference_header_content_length": str(len(text))}, "no input"),
        (text, {"content_encoding": "gzip"}, "compressed"),
    ]:
        status, answer = send(shared, INFER, body, **headers)
        assert status == 400
        assert cause in answer["error"]


def raw_request(datatype, rows, data):
    inputs = [{"name": "x", "datatype": datatype, "shape": [rows]}]
    return InferRequest(model_name="loans", inputs=inputs, raw_input_contents=[data])


def column_of(request, feature):
    return columns_request(read_request(request), {"x": feature}, 10).columns[0]


@pytest.mark.parametrize("datatype", sorted(DATATYPES.keys() - {"BOOL", "BYTES"}))
def test_every_type_of_number_is_read(datatype):
    dtype = datatype.lower().replace("fp", "float")
    request = raw_request(datatype, 2, np.array([3, 120], dtype).tobytes())
    assert column_of(request, Feature("x", Kind.NUMBER)).numbers.values == [3, 120]


def test_a_narrow_float_and_a_long_code_keep_their_meaning():
    request = raw_request("FP32", 1, np.float32(0.1).tobytes())
    assert column_of(request, Feature("x", Kind.NUMBER, forgiving=True)).numbers.values == [0.1]
    request = raw_request("INT64", 1, np.int64(2**53 + 1).tobytes())
    (value,) = column_of(request, Feature("x", Kind.CATEGORY)).coded.values
    assert value.string_value == str(2**53 + 1)


@pytest.mark.parametrize(
    ("datatype", "data"),
    [("FP64", b"1234"), ("BYTES", b""), ("BYTES", b"\5\0\0\0ab"), ("BYTES", b"\1\0\0\0\xff")],
)
def test_raw_values_that_do_not_fit_are_refused(datatype, data):
    with pytest.raises(DataError, match="input 'x'"):
        column_of(raw_request(datatype, 1, data), Feature("x", Kind.NUMBER))


def test_grpc_gives_a_bad_request_its_status(shared):
    for body in (b"\xff", raw_request("FP64", 1, b"1").SerializeToString()):
        with pytest.raises(grpc.RpcError) as caught:
            infer_by_grpc(shared, body)
        assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [(LoEClassifier, 0), (LoERegressor, 1), (LoERegressor, 2), (RuleLoERegressor, 1)],
)
def test_each_kind_of_model_answers_as_its_metadata_says(estimator, targets, loan_book, tmp_path):
    book = loan_book.head(200)
    frame = book[["debt_ratio", "credit_score"]].fillna(0)
    y = [book["outcome"], frame.sum(axis=1), frame * 2][targets]
    fitted = estimator(random_state=0).fit(frame, y)
    with running(fitted.model_, tmp_path / "audit.db", http_port=0) as service:
        inputs = [tensor(name, frame[name].head(5).tolist()) for name in frame]
        _, answer = send(service, INFER, {"inputs": inputs})
        _, metadata = send(service, "/v2/models/loans")
    assert answer["model_version"] == fitted.model_.digest
    assert [one["name"] for one in metadata["inputs"]] == list(frame)
    found = {one["name"]: one.pop("data") for one in answer["outputs"]}
    described = [one | {"shape": [5, *one["shape"][1:]]} for one in metadata["outputs"]]
    assert answer["outputs"] == described
    assert found["prediction"] == pytest.approx(fitted.predict(frame.head(5)).ravel().tolist())


def test_a_token_and_its_limits_hold_on_each_route_of_a_model(tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text(
        'reader = {token = "r", methods = ["GetModel"]}\nother = {token = "o", models = ["cards"]}'
    )
    body = {"inputs": INPUTS, "outputs": [{"name": "absent"}]}
    routes = [(INFER, body), ("/v2/models/loans", None), ("/v2/models/loans/ready", None)]
    with running(small_model(), tmp_path / "a.db", http_port=0, tokens_file=tokens) as service:
        for token, statuses in [("x", [401] * 3), ("o", [403] * 3), ("r", [403, 200, 200])]:
            sent = (send(service, *route, authorization=f"Bearer {token}") for route in routes)
            assert [status for status, _ in sent] == statuses
        with pytest.raises(grpc.RpcError) as caught:
            infer_by_grpc(service, b"\xff")
        assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
        assert not decisions(service)


def test_there_is_no_answer_without_a_record(tmp_path):
    with running(small_model(), tmp_path / "audit.db", http_port=0) as service:
        run_sql(
            service.audit,
            "CREATE TRIGGER broken BEFORE INSERT ON records BEGIN SELECT RAISE(ABORT, 'no'); END",
        )
        status, answer = send(service, INFER, {"inputs": INPUTS})
        run_sql(service.audit, "DROP TRIGGER broken")
    assert (status, answer["code"]) == (503, "UNAVAILABLE")


def test_the_protocols_package_is_left_for_its_clients(shared):
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("inference.ModelInferRequest")


def test_the_kserve_runtime_sets_valid_settings_and_probes_open_routes(shared):
    runtime, example = (
        yaml.safe_load((ROOT / "deploy" / "kserve" / name).read_text())
        for name in ("serving-runtime.yaml", "inference-service.yaml")
    )
    (container,) = runtime["spec"]["containers"]
    values = {one["name"][4:].lower(): one.get("value", "url") for one in container["env"]}
    settings = Settings(host="0.0.0.0", **values)
    assert (container["name"], str(settings.models)) == ("kserve-container", "/mnt/models")
    assert container["ports"][0]["containerPort"] == settings.http_port
    for probe in ("readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"]["port"] == settings.http_port
        assert send(shared, container[probe]["httpGet"]["path"])[0] == 200
    model = example["spec"]["predictor"]["model"]
    assert model["runtime"] == runtime["metadata"]["name"]
    assert [model["protocolVersion"]] == runtime["spec"]["protocolVersions"]
