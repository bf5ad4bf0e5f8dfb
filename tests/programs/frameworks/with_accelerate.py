import os
import sys

import torch
from accelerate import Accelerator
from data import dataset, report

accelerator = Accelerator()
layer = torch.nn.Linear(4, 1)
model, optimizer, loader = accelerator.prepare(
    layer,
    torch.optim.SGD(layer.parameters(), lr=0.1),
    torch.utils.data.DataLoader(dataset(), batch_size=4),
)
for _ in range(10):
    for inputs, targets in loader:
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()
report(accelerator.process_index, accelerator.num_processes, layer)
accelerator.end_training()
# A thread of Gloo's that outlives the group can abort PyTorch while Python shuts down.
sys.stdout.flush()
os._exit(0)
