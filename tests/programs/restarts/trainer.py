"""trainer.py FOLDER MODEL: the Hugging Face Trainer on a stored model. Rank 0 notes each step."""

import os
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, Trainer, TrainerCallback, TrainingArguments

folder, rank = Path(sys.argv[1]), os.environ["RANK"]
(folder / f"pid{rank}").write_text(f"{os.getpid()} {os.uname().nodename}")


class Steps(TrainerCallback):
    def on_step_begin(self, args, state, control, **others):
        self.began = time.monotonic()

    def on_step_end(self, args, state, control, **others):
        if rank == "0":
            with (folder / "steps").open("a") as steps:
                print(os.getpid(), state.global_step, self.began, time.monotonic(), file=steps)


Trainer(
    AutoModelForCausalLM.from_pretrained(sys.argv[2]),
    TrainingArguments(
        folder / "out",
        per_device_train_batch_size=1,
        max_steps=100_000,
        save_strategy="no",
        ddp_backend="gloo",
        use_cpu=True,
    ),
    train_dataset=[{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 100,
    callbacks=[Steps()],
).train()
