import faults
import torch
import transformers


class Texts(torch.utils.data.Dataset):
    served = 0

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        self.served += 1
        if self.served == 8:
            faults.strike("loader")
        return {"input_ids": torch.arange(8), "labels": torch.arange(8)}


class Steps(transformers.TrainerCallback):
    def on_train_begin(self, args, state, control, **others):
        print("training", flush=True)

    def on_step_end(self, args, state, control, **others):
        if state.global_step == 3:
            faults.strike("step")


transformers.Trainer(
    transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    ),
    transformers.TrainingArguments(
        "out",
        per_device_train_batch_size=1,
        max_steps=6 if faults.SECONDS else 100_000,
        dataloader_num_workers=1,
        save_strategy="no",
        ddp_backend="gloo",
        use_cpu=True,
    ),
    train_dataset=Texts(),
    callbacks=[Steps()],
).train()
