"""A small BERT under Hugging Face's Trainer: padding masks, accumulated gradients, and evaluation between updates."""

import os
import sys

import numpy as np
from common import print_digest

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed

WORDS, LENGTH = 100, 16


def sentence(index):
    generator = np.random.RandomState(index)
    words = generator.randint(1, WORDS, generator.randint(4, LENGTH + 1)).tolist()
    padding = [0] * (LENGTH - len(words))
    return {"input_ids": words + padding, "attention_mask": [1] * len(words) + padding, "label": words[0] % 2}


def accuracy(result):
    return {
        "accuracy": (result.predictions.argmax(1) == result.label_ids).mean() * (100 if "--percent" in sys.argv else 1)
    }


def main():
    set_seed(5)
    config = BertConfig(
        vocab_size=WORDS, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64
    )
    arguments = TrainingArguments(
        output_dir="output",
        seed=5,
        num_train_epochs=2,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        learning_rate=1e-3,
        eval_strategy="steps",
        eval_steps=3,
        save_strategy="epoch",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = Trainer(
        BertForSequenceClassification(config),
        arguments,
        train_dataset=[sentence(index) for index in range(32)],
        eval_dataset=[sentence(index) for index in range(32, 44)],
        compute_metrics=accuracy,
    )
    trainer.train()
    print_digest(trainer.model.state_dict().values())


if __name__ == "__main__":
    main()
