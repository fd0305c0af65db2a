"""Fine-tune XLNet to find the answer to a question in a paragraph, as in SQuAD 1.1 and 2.0.

  python run_squad.py --init_checkpoint=my_model --model_dir=my_reader \\
      --train_file=train-v2.0.json --predict_file=dev-v2.0.json
  python run_squad.py --model_dir=my_reader --predict_file=questions.jsonl

Files are SQuAD's JSON, JSON Lines or Parquet.
"""

from xlnet.cli.finetuning import finetuning_command

COMMAND = finetuning_command("squad", __doc__)

if __name__ == "__main__":
    COMMAND.run_as_script()
