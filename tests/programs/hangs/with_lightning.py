import faults
import lightning
import torch


class Shards(torch.utils.data.Dataset):
    served = 0

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        self.served += 1
        if self.served == 8 or faults.WHAT == "slow":
            faults.strike("loader")
        return torch.ones(4)


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def on_train_start(self):
        print("training", flush=True)

    def training_step(self, batch, index):
        loss = self.layer(batch).sum()
        if index == 3:
            faults.strike("step")
        if index == 3 and faults.is_struck("reordered"):
            self.all_gather(loss.detach())  # at: reordered
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


steps = 6 if faults.SECONDS else -1
trainer = lightning.Trainer(strategy="ddp", max_steps=steps, max_epochs=1, barebones=True)
trainer.fit(Line(), torch.utils.data.DataLoader(Shards(), num_workers=1))
