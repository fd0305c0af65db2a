"""The teacher's side of warm_start.py, in transformers: `python teacher_peer.py JOB.json` prints the result as JSON."""

import json
import random
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

Row = dict[str, Any]  # `texts`, one or two, and a `label`; or `words` and `tags`


def encode(tokenizer: Any, rows: list[Row], labels: list[str]) -> list[dict[str, Any]]:
    encoded = []
    for row in rows:
        if "texts" in row:
            own = tokenizer(*row["texts"], truncation=True)
            encoded.append({"input_ids": own.input_ids, "labels": labels.index(row["label"])})
            continue
        # As in our tagger, a word's tag is on its first token.
        pieces = [
            ids or [tokenizer.unk_token_id]
            for ids in tokenizer(row["words"], add_special_tokens=False).input_ids
        ]
        tags = [
            [labels.index(tag)] + [-100] * (len(ids) - 1)
            for tag, ids in zip(row["tags"], pieces, strict=True)
        ]
        ids = [tokenizer.cls_token_id, *(each for ids in pieces for each in ids), tokenizer.sep_token_id]
        encoded.append({"input_ids": ids, "labels": [-100, *(each for own in tags for each in own), -100]})
    return encoded


def padded(rows: list[list[int]], value: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], batch_first=True, padding_value=value)


def fine_tune(job: dict[str, Any], tokenizer: Any) -> list[Any]:
    """Returns the predicted label, or tags, of each row of `dev`."""
    torch.manual_seed(job["seed"])
    is_tagging, labels, size = "words" in job["train"][0], job["labels"], job["train_batch_size"]
    kind = "Token" if is_tagging else "Sequence"
    model = getattr(transformers, f"AutoModelFor{kind}Classification").from_pretrained(
        job["teacher"], num_labels=len(labels)
    )
    train, dev = (encode(tokenizer, job[split], labels) for split in ("train", "dev"))
    # Adam leaves the other embeddings as they are, so dropping them changes nothing but the time.
    used = sorted({0, 1, 2} | {each for row in train + dev for each in row["input_ids"]})
    table = model.get_input_embeddings().weight[used].detach()
    model.set_input_embeddings(torch.nn.Embedding.from_pretrained(table, freeze=False))

    def run(rows: list[dict[str, Any]]) -> tuple[Any, torch.Tensor]:
        ids, wanted = padded([row["input_ids"] for row in rows], 1), [row["labels"] for row in rows]
        wanted = padded(wanted, -100) if is_tagging else torch.tensor(wanted)
        return model(
            torch.searchsorted(torch.tensor(used), ids), attention_mask=ids != 1, labels=wanted
        ), wanted

    rng, batches = random.Random(job["seed"]), []
    for _ in range(job["num_train_epochs"]):
        # Like our buckets, this puts rows of like length into a batch.
        rows = sorted(train, key=lambda row: ((len(row["input_ids"]) - 1) // 32, rng.random()))
        batches += rng.sample(own := [rows[at : at + size] for at in range(0, len(rows), size)], len(own))
    optimizer = torch.optim.Adam(model.parameters(), job["learning_rate"], fused=True)
    warmup = round(job["warmup_ratio"] * len(batches))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warmup, len(batches))
    model.train()
    for rows in batches:
        run(rows)[0].loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step(), schedule.step(), optimizer.zero_grad()

    model.eval().requires_grad_(False)
    predicted = []
    for row in dev:
        outputs, wanted = run([row])
        own = [labels[each] for each in outputs.logits.argmax(-1)[wanted >= 0]]
        predicted.append(own if is_tagging else own[0])
    return predicted


@torch.no_grad()
def hidden_states(job: dict[str, Any], tokenizer: Any) -> list[Any]:
    """Returns each text's mean vector or, without `mean`, its ids and last hidden states."""
    model, results = transformers.AutoModel.from_pretrained(job["teacher"]).eval(), []
    for text in job["texts"]:
        ids = tokenizer(text, truncation=True).input_ids
        hidden = model(torch.tensor([ids])).last_hidden_state[0]
        results.append(hidden.mean(0).tolist() if job.get("mean") else [ids, hidden.tolist()])
    return results


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["teacher"])
    print(json.dumps((fine_tune if "train" in job else hidden_states)(job, tokenizer)))
