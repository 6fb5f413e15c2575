"""Greedy tokens from transformers on PyTorch, which the example must equal. In this folder:

    python reference.py > fixtures/reference.json
"""

import json
from pathlib import Path

import torch
import transformers

MODEL = "distilbert/distilgpt2"

task = json.loads((Path(__file__).parent / "fixtures/conversations.json").read_text("utf-8"))
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


def reply_to(text):
    inputs = tokenizer(task["prompt"] + text, return_tensors="pt")
    output = model.generate(**inputs, do_sample=False, max_new_tokens=task["maxTokens"])
    tokens = output[0, inputs.input_ids.shape[1] :].tolist()
    return {"tokens": tokens, "text": tokenizer.decode(tokens, clean_up_tokenization_spaces=False)}


made_with = f"transformers {transformers.__version__}, torch {torch.__version__}"
replies = ",\n".join(f"    {json.dumps(reply_to(text))}" for text in task["texts"])
print(f'{{\n  "madeWith": "{made_with}",\n  "replies": [\n{replies}\n  ]\n}}')
