import sys

import lightning
import torch
from data import dataset, report


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


layout = {} if "plain" in sys.argv else {"strategy": "ddp", "num_nodes": 2, "devices": 2}
trainer = lightning.Trainer(**layout, max_epochs=10, barebones=True)
model = Line()
trainer.fit(model, torch.utils.data.DataLoader(dataset(), batch_size=4))
report(trainer.global_rank, trainer.world_size, model.layer)
