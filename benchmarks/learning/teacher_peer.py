"""The teacher's side of warm_start.py, in transformers: `python teacher_peer.py JOB.json` prints the result as JSON."""

import json
import random
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

Row = dict[str, Any]  # as in warm_start_rows.py
LONGEST_ANSWER = 64


def encode(tokenizer: Any, row: Row, labels: list[str], length: int) -> Row:
    """Returns the model's `input_ids` and `labels`, which for a question are its answer's first and last token."""
    if "label" in row:
        own = tokenizer(row["text"], row.get("text_b"), truncation=True, max_length=length)
        return {"input_ids": own.input_ids, "labels": labels.index(row["label"])}
    if "question" in row:
        own = tokenizer(
            row["question"],
            row["context"],
            truncation="only_second",
            return_offsets_mapping=True,
            max_length=length,
        )
        spans = {at: span for at, span in enumerate(own.offset_mapping) if own.sequence_ids()[at] == 1}
        start, length = row["answers"][0]["answer_start"], len(row["answers"][0]["text"])
        inside = [at for at, span in spans.items() if span[1] > start and span[0] < start + length] or [0]
        return {"input_ids": own.input_ids, "labels": [inside[0], inside[-1]], "spans": spans}
    # As in our tagger, a word's tag is on its first token.
    pieces = [
        ids or [tokenizer.unk_token_id]
        for ids in tokenizer(row["tokens"], add_special_tokens=False).input_ids
    ]
    tags = [
        [labels.index(tag)] + [-100] * (len(ids) - 1)
        for tag, ids in zip(row["ner_tags"], pieces, strict=True)
    ]
    ids = [tokenizer.cls_token_id, *(each for ids in pieces for each in ids), tokenizer.sep_token_id]
    return {"input_ids": ids, "labels": [-100, *(each for own in tags for each in own), -100]}


def decode(row: Row, encoded: Row, outputs: Any, labels: list[str]) -> Any:
    if "label" in row:
        return labels[outputs.logits.argmax()]
    if "tokens" in row:
        return [labels[each] for each in outputs.logits[0].argmax(-1)[torch.tensor(encoded["labels"]) >= 0]]
    places, spans = [*encoded["spans"]], [*encoded["spans"].values()]
    sums = outputs.start_logits[0, places, None] + outputs.end_logits[0, places]
    allowed = torch.ones_like(sums, dtype=torch.bool).triu().tril(LONGEST_ANSWER - 1)
    first, last = divmod(int(sums.masked_fill(~allowed, -torch.inf).argmax()), len(places))
    return row["context"][spans[first][0] : spans[last][1]].strip()


def padded(rows: list[list[int]], value: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], batch_first=True, padding_value=value)


def fine_tune(job: dict[str, Any], tokenizer: Any) -> list[Any]:
    """Returns the predicted label, tags or answer of each row of `dev`."""
    torch.manual_seed(job["seed"])
    first, size = job["train"][0], job["train_batch_size"]
    kind = (
        "QuestionAnswering"
        if "question" in first
        else ("Token" if "tokens" in first else "Sequence") + "Classification"
    )
    labels = sorted({each for row in job["train"] for each in row.get("ner_tags") or [row.get("label")]})
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(
        job["teacher"], num_labels=max(len(labels), 2)
    )
    length = job.get("max_seq_length", 512)
    train, dev = (
        [encode(tokenizer, row, labels, length) for row in job[split]] for split in ("train", "dev")
    )
    # Adam leaves the other embeddings as they are, so dropping them changes nothing but the time.
    used = sorted({0, 1, 2} | {each for row in train + dev for each in row["input_ids"]})
    table = model.get_input_embeddings().weight[used].detach()
    model.set_input_embeddings(torch.nn.Embedding.from_pretrained(table, freeze=False))

    def run(rows: list[Row]) -> Any:
        ids, wanted = padded([row["input_ids"] for row in rows], 1), [row["labels"] for row in rows]
        wanted = padded(wanted, -100) if "tokens" in first else torch.tensor(wanted)
        targets = (
            {"start_positions": wanted[:, 0], "end_positions": wanted[:, 1]}
            if "question" in first
            else {"labels": wanted}
        )
        return model(torch.searchsorted(torch.tensor(used), ids), attention_mask=ids != 1, **targets)

    rng, batches = random.Random(job["seed"]), []
    for _ in range(job["num_train_epochs"]):
        rows = rng.sample(train, len(train))
        batches += [rows[at : at + size] for at in range(0, len(rows), size)]
    optimizer = torch.optim.Adam(model.parameters(), job["learning_rate"], fused=True)
    warmup = round(job["warmup_ratio"] * len(batches))
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, warmup, len(batches))
    model.train()
    for rows in batches:
        run(rows).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step(), schedule.step(), optimizer.zero_grad()

    model.eval().requires_grad_(False)
    return [decode(row, own, run([own]), labels) for row, own in zip(job["dev"], dev, strict=True)]


@torch.no_grad()
def hidden_states(job: dict[str, Any], tokenizer: Any) -> list[Any]:
    """Returns each text's mean vector or, without `mean`, its ids and last hidden states."""
    model, results = transformers.AutoModel.from_pretrained(job["teacher"]).eval(), []
    for text in job["texts"]:
        ids = tokenizer(text, truncation=True, max_length=512).input_ids
        hidden = model(torch.tensor([ids])).last_hidden_state[0]
        results.append(hidden.mean(0).tolist() if job.get("mean") else [ids, hidden.tolist()])
    return results


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text())
    tokenizer = transformers.AutoTokenizer.from_pretrained(job["teacher"])
    print(json.dumps((fine_tune if "train" in job else hidden_states)(job, tokenizer)))
