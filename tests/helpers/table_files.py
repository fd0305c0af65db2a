"""Writes a DataFrame in each format and layout that pandas has."""

import functools

import pandas as pd


def _json(**options):
    return functools.partial(pd.DataFrame.to_json, date_format="iso", **options)


def _parquet_folder(frame, path):
    path.mkdir(exist_ok=True)
    (path / "_SUCCESS").touch()
    frame[:1].to_parquet(path / "part-9.parquet")
    frame[1:].to_parquet(path / "part-10.parquet")


WRITERS = {
    "a.csv": pd.DataFrame.to_csv,
    "a.tsv": functools.partial(pd.DataFrame.to_csv, sep="\t", index=False),
    "a.jsonl": _json(orient="records", lines=True),
    **{
        f"{orient}.json": _json(orient=orient) for orient in ("records", "columns", "index", "split", "table")
    },
    "a.parquet": pd.DataFrame.to_parquet,
    "folder": _parquet_folder,
    "a.xlsx": pd.DataFrame.to_excel,
}


def write_table(frame, folder, name):
    WRITERS[name](frame, folder / name)
    return str(folder / name)
