"""timm's own training in small: two parsers, `CheckpointSaver`, `summary.csv` and `--resume`."""

import argparse
import os
import signal
from datetime import datetime
from hashlib import sha256
from pathlib import Path

import torch
import yaml
from timm import utils
from timm.models import create_model, resume_checkpoint
from timm.optim import create_optimizer_v2
from torch.nn.functional import cross_entropy

config_parser = argparse.ArgumentParser(add_help=False)
config_parser.add_argument("-c", "--config", default="", help="a YAML file of defaults")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="test_vit")
parser.add_argument("--epochs", type=int, default=9)
parser.add_argument("-b", "--batch-size", type=int, default=16)
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--seed", type=int, default=42)
parser.add_argument("--device", default="cpu")
parser.add_argument("--checkpoint-hist", type=int, default=2)
parser.add_argument("--resume", default="", metavar="PATH")
parser.add_argument("--output", default="output/train", metavar="PATH")
parser.add_argument("--experiment", default="", help="the folder in --output; by default the time")


def parse_args():
    given, remaining = config_parser.parse_known_args()
    if given.config:
        parser.set_defaults(**yaml.safe_load(Path(given.config).read_text()))
    return parser.parse_args(remaining)


def main():
    args = parse_args()
    utils.init_distributed_device(args)
    utils.random_seed(args.seed)
    labels = torch.arange(64) % 2
    images = torch.randn(64, 3, 16, 16) + 0.1 * labels.view(-1, 1, 1, 1)
    model = create_model(args.model, num_classes=2, img_size=16, depth=1)
    optimizer = create_optimizer_v2(model, "sgd", args.lr)
    start = resume_checkpoint(model, args.resume, optimizer) if args.resume else 0
    trained = torch.nn.parallel.DistributedDataParallel(model) if args.distributed else model

    if is_primary := utils.is_primary(args):
        name = args.experiment or f"{datetime.now():%Y%m%d-%H%M%S}-{args.model}"
        folder = utils.get_outdir(args.output, name)
        saver = utils.CheckpointSaver(
            model,
            optimizer,
            args,
            checkpoint_dir=folder,
            decreasing=True,
            max_history=args.checkpoint_hist,
        )
        if args.resume:
            saver.load_state_dict_from_checkpoint(args.resume)

    for epoch in range(start, args.epochs):
        if is_primary:
            print(f"epoch {epoch} begins", flush=True)
        if os.environ.get("HANG_AT_EPOCH") == str(epoch):
            signal.pause()
        for batch in torch.arange(64).split(args.batch_size)[args.rank :: args.world_size]:
            optimizer.zero_grad()
            (loss := cross_entropy(trained(images[batch]), labels[batch])).backward()
            optimizer.step()
        if is_primary:
            # The wrong labels, so that an early epoch is the best.
            wrong = cross_entropy(model(images), 1 - labels).item()
            metrics = {"loss": loss.item()}, {"loss": wrong}
            utils.update_summary(epoch, *metrics, f"{folder}/summary.csv", lr=args.lr)
            saver.save_checkpoint(epoch, wrong)

    if is_primary:
        weights = torch.nn.utils.parameters_to_vector(model.parameters()).detach().numpy()
        print(f"weights: {sha256(weights).hexdigest()}")
        print(f"best: {saver.checkpoint_files[0][0]}\nprocesses: {args.world_size}")
    if args.distributed:
        torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
