"""Checks that PEFT loads `xlnet convert --to=peft` onto transformers' XLNet, with our logits.

make .peers/torch && .venv/bin/python benchmarks/check_peft.py .peers/torch/bin/python
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from check_transformers import SHORT, TOLERANCE, vocabulary, write_ours

TEXTS = SHORT[:4]


def run_peer(work: str) -> None:
    import peft
    import transformers

    config = transformers.AutoConfig.from_pretrained(f"{work}/adapter/model_config.json")
    base = transformers.XLNetForSequenceClassification.from_pretrained(f"{work}/hub", config=config)
    model = peft.PeftModel.from_pretrained(base, f"{work}/adapter").eval()
    inputs = transformers.AutoTokenizer.from_pretrained(f"{work}/adapter")(
        TEXTS, padding=True, return_tensors="pt"
    )
    logits = model(**inputs).logits.tolist()
    with model.disable_adapter():
        without = model(**inputs).logits.tolist()
    attention = peft.LoraConfig(r=1, target_modules=[], target_parameters=["layer.0.rel_attn.q"])
    adapted = peft.get_peft_model(transformers.XLNetModel(config), attention)
    shapes = [list(each.shape) for each in adapted.parameters() if each.requires_grad]
    print(json.dumps([logits, without, peft.__version__, shapes]))


def run_ours(peer: str, work: Path) -> bool:
    import pandas as pd

    import xlnet

    write_ours(work / "base", "language model", vocabulary())
    rows = pd.DataFrame({"text": TEXTS, "label": [*"abca"]})
    model = xlnet.finetune(
        work / "base", rows, model_dir=work / "run", lora_rank=4, train_steps=9, learning_rate=0.02
    )
    xlnet.convert(work / "base", work / "hub", "huggingface")
    xlnet.convert(work / "run", work / "adapter", "peft")
    *theirs, version, shapes = json.loads(subprocess.check_output([peer, __file__, "--as_peer", work]))
    gap, without = (
        np.abs(np.subtract(each, [x.logits for x in model.predict(TEXTS)])).max() for each in theirs
    )
    print(f"PEFT {version}: the logits are {gap:.1e} from ours, and {without:.1e} without the adapter.")
    print(f"Its factors of rank 1 for a query matrix of [16, 2, 8] have the shapes {shapes}.")
    return gap <= TOLERANCE < without


if __name__ == "__main__":
    if sys.argv[1] == "--as_peer":
        run_peer(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(0 if run_ours(sys.argv[1], Path(scratch)) else "FAILED")
