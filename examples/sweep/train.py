"""The script of the README's sweep: plain PyTorch on one device, which knows nothing of Platoon."""

import argparse
from pathlib import Path

import torch
from torch.nn.functional import mse_loss

STEPS = 2000
RESULTS = Path("results")

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--seed", type=int, required=True)
args = parser.parse_args()

torch.manual_seed(args.seed)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
model = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
optimizer = torch.optim.Adam(model.to(device).parameters(), lr=args.lr)

for _ in range(STEPS):
    inputs = torch.randn(256, 4, device=device)
    loss = mse_loss(model(inputs), inputs.sum(-1, keepdim=True).sin())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

RESULTS.mkdir(exist_ok=True)
torch.save(model.state_dict(), RESULTS / f"lr{args.lr}_seed{args.seed}.pt")
print(f"loss {loss.item():.4f}")
