import os
import signal

import lightning
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset


class Points(lightning.LightningDataModule):
    """The validation labels are the wrong ones, so that an early epoch is the best."""

    def __init__(self, batch_size):
        super().__init__()
        self.batch_size, self.points = batch_size, torch.randn(64, 8)
        self.labels = (self.points[:, 0] > 0).long()

    def train_dataloader(self):
        return DataLoader(TensorDataset(self.points, self.labels), self.batch_size)

    def val_dataloader(self):
        return DataLoader(TensorDataset(self.points, 1 - self.labels), self.batch_size)


class Classifier(lightning.LightningModule):
    def __init__(self, optimizer):
        super().__init__()
        self.optimizer, self.net = optimizer, torch.nn.Linear(8, 2)

    def on_train_epoch_start(self):
        self.print(f"epoch {self.current_epoch} begins", flush=True)
        if os.environ.get("HANG_AT_EPOCH") == str(self.current_epoch):
            signal.pause()

    def training_step(self, batch):
        loss = cross_entropy(self.net(batch[0]), batch[1])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, batch):
        self.log("val/loss", cross_entropy(self.net(batch[0]), batch[1]), sync_dist=True)

    def configure_optimizers(self):
        return self.optimizer(self.parameters())
