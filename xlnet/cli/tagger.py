"""Fine-tune XLNet to give each word a tag: named entities, chunks or parts of speech.

  xlnet tagger --init_checkpoint=my_model --model_dir=my_tagger --train_file=train.conll --eval_file=dev.conll
  xlnet tagger --model_dir=my_tagger --predict_file=new.txt

Files are CoNLL's columns, or JSON Lines with tags or spans. A file to tag may also hold a text a line.
"""

from xlnet.cli.finetuning import finetuning_command

COMMAND = finetuning_command("tagging", __doc__)
