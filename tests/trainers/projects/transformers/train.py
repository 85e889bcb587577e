"""Hugging Face's Trainer, in the shape of its example scripts."""

import os
import signal
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import torch
from filelock import FileLock
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    HfArgumentParser,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint


@dataclass
class ModelArguments:
    hidden_size: int = field(default=8, metadata={"help": "The width of the model."})
    config_name: str | None = field(default=None, metadata={"help": "A model on the hub."})


class Epochs(TrainerCallback):
    def on_epoch_begin(self, args, state, control, **_):
        if state.is_world_process_zero:
            print(f"epoch {round(state.epoch)} begins", flush=True)
        if os.environ.get("HANG_AT_EPOCH") == str(round(state.epoch)):
            signal.pause()


def main():
    parser = HfArgumentParser((ModelArguments, TrainingArguments))
    parser.set_defaults(
        use_cpu=True,
        num_train_epochs=9,
        optim="sgd",
        learning_rate=0.1,
        per_device_train_batch_size=16,
        eval_strategy="epoch",
        save_strategy="epoch",
        logging_strategy="epoch",
        save_total_limit=2,
        metric_for_best_model="loss",
        disable_tqdm=True,
    )
    model_args, args = parser.parse_args_into_dataclasses()
    set_seed(args.seed)
    config = BertConfig(
        vocab_size=4,
        hidden_size=model_args.hidden_size,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        max_position_embeddings=4,
        initializer_range=0.2,
    )
    if model_args.config_name:
        with FileLock(".lock"):
            config.hidden_act = BertConfig.from_pretrained(model_args.config_name).hidden_act
    model, texts = BertForSequenceClassification(config), torch.randint(1, 3, (64, 4))
    trainer = Trainer(
        model,
        args,
        train_dataset=[{"input_ids": text, "labels": text[0] - 1} for text in texts],
        # The wrong labels, so that an early epoch is the best.
        eval_dataset=[{"input_ids": text, "labels": 2 - text[0]} for text in texts],
        callbacks=[Epochs()],
    )
    last = get_last_checkpoint(args.output_dir) if Path(args.output_dir).is_dir() else None
    result = trainer.train(resume_from_checkpoint=args.resume_from_checkpoint or last)
    trainer.save_model()
    trainer.save_metrics("train", result.metrics)
    trainer.save_state()

    if trainer.is_world_process_zero():
        weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
        print(f"weights: {sha256(weights).hexdigest()}")
        print(f"best: {trainer.state.best_model_checkpoint}\nprocesses: {args.world_size}")
    if torch.distributed.is_initialized():  # Else gloo's threads may abort a rank as it exits.
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
