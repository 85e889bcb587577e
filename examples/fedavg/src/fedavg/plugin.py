"""Declares fedavg."""

from pydantic import PositiveFloat, PositiveInt

from runner import Chart, Config, Input, Metric, Output, Refused, Task, hookimpl


class Data(Config):
    in_: Input
    """A femnist_reader run. Its partition says which client holds which samples."""


class Model(Config):
    hidden: list[PositiveInt] = []
    """The width of each hidden layer."""


class Training(Config):
    epochs: PositiveInt = 2
    """How often a client goes through its samples in a round."""
    batch_size: PositiveInt = 16
    """Samples in one step."""
    learning_rate: PositiveFloat = 0.03
    """The size of a step."""


class Settings(Config):
    data: Data
    model: Model = Model()
    training: Training = Training()
    rounds: PositiveInt = 30
    """How often the clients' models are averaged."""
    clients: PositiveInt = 10
    """How many clients are drawn for a round."""


def check(settings: Settings) -> None:
    if [record.task for record in settings.data.in_.runs] != ["femnist_reader"]:
        raise Refused(
            "data.in must be one femnist_reader run; convert the LEAF files with it first"
        )
    if not settings.data.in_.runs[0].metrics.get("test_samples"):
        raise Refused("data.in has no test samples; convert it with test_fraction=0.1")


@hookimpl
def runner_tasks() -> list[Task]:
    curve = Chart("round", ["accuracy"], x_label="round", y_label="test accuracy (%)")
    return [
        Task(
            "fedavg",
            "fedavg.task:federate",
            Settings,
            summary="Train a small model on FEMNIST by federated averaging.",
            devices={"cpu"},
            outputs={
                "weights": Output("weights.npy", "The averaged model's parameters, flat."),
                "curve": Output("curve.csv", "The accuracy after each round.", show=[curve]),
            },
            metrics={"accuracy": Metric("test accuracy (%)", better="higher", headline=True)},
            deterministic=True,
            check=check,
            presets=["fedavg.conf.model", "fedavg.conf.sweep"],
        )
    ]
