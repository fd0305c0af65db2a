"""What all commands have in common."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from xlnet import main

ROOT = Path(__file__).parents[2]
OF_ALL_SCRIPTS = """
    use_tpu tpu tpu_zone gcp_project tpu_job_name master num_hosts num_core_per_host iterations model_dir
    init_checkpoint save_steps max_save train_steps train_batch_size learning_rate warmup_steps decay_method
    min_lr_ratio clip weight_decay adam_epsilon dropout dropatt clamp_len summary_type use_bfloat16 init init_std
    init_range uncased"""
OF_FINE_TUNING = f"""{OF_ALL_SCRIPTS} model_config_path spiece_model_file output_dir overwrite_data max_seq_length
    shuffle_buffer lr_layer_decay_rate do_train"""
RELEASE_FLAGS = {
    "prepare": """input_glob save_dir sp_path split seq_len reuse_len bi_data mask_alpha mask_beta num_predict use_eod
        from_raw_text uncased pass_id num_passes task num_task bsz_per_host num_core_per_host use_tpu""",
    "pretrain": f"""{OF_ALL_SCRIPTS} record_info_dir num_passes track_mean seq_len reuse_len perm_size num_predict
        bi_data mask_alpha mask_beta mem_len same_length n_token n_layer d_model d_embed n_head d_head d_inner untie_r
        ff_activation""",
    "classifier": f"""{OF_FINE_TUNING} task_name data_dir do_eval do_predict eval_split eval_all_ckpt predict_dir
        predict_ckpt predict_threshold is_regression cls_scope use_summ_proj num_passes eval_batch_size
        predict_batch_size""",
    "squad": f"""{OF_FINE_TUNING} do_prepro num_proc proc_id train_file predict_file predict_dir do_predict
        init_global_vars max_query_length doc_stride max_answer_length n_best_size start_n_top end_n_top
        predict_batch_size target_eval_key""",
    "race": f"""{OF_FINE_TUNING} data_dir do_eval eval_split eval_batch_size max_qa_length high_only middle_only
        use_summ_proj""",
}


@pytest.mark.parametrize("name", RELEASE_FLAGS)
def test_no_flag_of_the_release_is_missing(name):
    groups = importlib.import_module(f"xlnet.{main.COMMANDS[name][0]}").COMMAND.groups.values()
    assert set(RELEASE_FLAGS[name].split()) <= {flag.name for group in groups for flag in group}


@pytest.mark.slow
def test_the_terminal_gets_our_message_and_none_of_tensorflows():
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    environment["TF_ENABLE_ONEDNN_OPTS"] = "1"  # as on newer CPUs, where it prints a notice
    command = [sys.executable, ROOT / "run_squad.py", "--predict_file=missing.json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert [line[:6] for line in done.stderr.splitlines()] == ["error:"]


def test_no_help_waits_for_a_framework():
    code = """if True:
        import sys, xlnet.main
        for name in ("help", *xlnet.main.COMMANDS):
            assert xlnet.main.run([name, "--helpfull"]) == 0
            assert not {"tensorflow", "keras", "jax"} & set(sys.modules), name
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
