"""Fine-tune XLNet to answer multiple-choice questions about a passage: RACE's, or your own.

  python run_race.py --init_checkpoint=my_model --model_dir=race --data_dir=RACE --do_train --do_eval
  python run_race.py --init_checkpoint=my_model --model_dir=quiz \\
      --train_file=train.jsonl --eval_file=dev.jsonl
  python run_race.py --model_dir=quiz --predict_file=new.jsonl

Each option is scored on its own, and a softmax chooses among them.
"""

from xlnet.cli.finetuning import finetuning_command

COMMAND = finetuning_command("race", __doc__)

if __name__ == "__main__":
    COMMAND.run_as_script()
