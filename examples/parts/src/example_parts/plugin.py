"""Names the parts. Every command imports this module, and a part's only when it is needed."""

from runner import hookimpl


@hookimpl
def runner_engines() -> dict[str, str]:
    return {"dask": "example_parts.dask_engine:DaskEngine"}


@hookimpl
def runner_inputs() -> dict[str, str]:
    return {"zip": "example_parts.zip_input"}


@hookimpl
def runner_layouts() -> dict[str, str]:
    return {"lmdb": "example_parts.lmdb_layout:Lmdb"}


@hookimpl
def runner_serving_schemes() -> dict[str, str]:
    return {"tf+http": "example_parts.tf_protocol:SCHEME"}


@hookimpl
def runner_curve_readers() -> dict[str, str]:
    return {"xgboost*.log": "example_parts.xgboost_log:XgboostLog"}
