"""transformers on PyTorch, eager or through torch.compile."""

from collections.abc import Callable

import torch
import transformers
from workloads import LEARNING_RATE, VOCABULARY, WEIGHT_DECAY, Workload, serve

MODELS = {
    "pretrain": transformers.XLNetLMHeadModel,
    "finetune": transformers.XLNetForSequenceClassification,
    "infer": transformers.XLNetModel,
    "generate": transformers.XLNetLMHeadModel,
}


def make_step(
    workload: Workload, precision: str, compiled: bool, *, device: str = "cpu", by_layer: bool = False
) -> Callable[[], object]:
    """Compiled `by_layer`, all layers share one program, which saves minutes."""
    config = transformers.XLNetConfig(vocab_size=VOCABULARY, **workload.options, **workload.sizes)
    model = MODELS[workload.kind](config).train(workload.kind in ("pretrain", "finetune"))
    if workload.lora_rank:
        import peft

        modules = {
            "target_modules": ["layer_1", "layer_2"],
            "modules_to_save": ["sequence_summary", "logits_proj"],
        }
        peft.get_peft_model(
            model, peft.LoraConfig(r=workload.lora_rank, lora_alpha=32, **modules)
        )  # in place
    model.to(device)  # torch.set_default_device would add Python's time to every op
    autocast = torch.autocast(device, torch.bfloat16, enabled=precision == "bfloat16")
    for layer in model.base_model.layer if compiled and by_layer else ():
        layer.compile()
    forward = autocast(torch.compile(model) if compiled and not by_layer else model)
    batch = {name: torch.from_numpy(array).to(device) for name, array in workload.dense_batch().items()}
    batch = {name: value if value.is_floating_point() else value.long() for name, value in batch.items()}
    if workload.kind == "generate":
        model.forward = torch.compile(model.forward, dynamic=True) if compiled else model.forward
        lengths = dict.fromkeys(("min_new_tokens", "max_new_tokens"), workload.new_tokens)
        return autocast(lambda: model.generate(batch["input_ids"], do_sample=False, use_mems=True, **lengths))
    if workload.kind == "infer":
        return torch.inference_mode()(lambda: forward(**batch, use_mems=False))

    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    layers = range(workload.layers if workload.mem_len else 0)
    memory = [torch.zeros(workload.mem_len, workload.batch, workload.width, device=device) for _ in layers]

    def step() -> float:
        outputs = forward(**batch, mems=memory or None, use_mems=bool(memory))
        memory[:] = [rows.contiguous() for rows in outputs.mems or ()]
        outputs.loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return outputs.loss.item()

    return step


if __name__ == "__main__":
    serve(make_step)
