"""Fine-tune XLNet to classify texts or pairs of texts, or to give them a number.

  python run_classifier.py --init_checkpoint=my_model --model_dir=my_classifier \\
      --train_file=train.csv --eval_file=dev.csv
  python run_classifier.py --model_dir=my_classifier --predict_file=new.txt
  python run_classifier.py --init_checkpoint=my_model --model_dir=sst --do_train --do_eval \\
      --task_name=sst-2 --data_dir=glue_data/SST-2

Files are CSV, TSV, JSON Lines or Parquet.
"""

from xlnet.cli.finetuning import finetuning_command

COMMAND = finetuning_command("classification", __doc__)

if __name__ == "__main__":
    COMMAND.run_as_script()
