"""Write generated rows in BABILong's layout: two of 1k tokens, one of 1M and one of 10M.

python docs/studies/sleep-figures/long_rows.py FOLDER
"""

import json
import sys
from pathlib import Path

from search_spaces.schema.benchmarks.long_context import DocumentSettings
from search_spaces.schema.model import Template
from trainables.benchmarks.long_context.factory import open_suite
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.adapters import locate_tokenizer
from trainables.modeling.loading.pretrained import load_tokenizer

chat = ChatEncoder(load_tokenizer(locate_tokenizer("EleutherAI/pythia-14m")), Template())
(folder := Path(sys.argv[1], "qa1")).mkdir(parents=True)
for seed, (name, count) in enumerate({"1k": 2, "1M": 1, "10M": 1}.items()):
    settings = DocumentSettings(lengths=name, rows=count, seed=seed, babilong={"data": "generated"})
    rows = [
        {
            "input": row.text,
            "question": asked.prompt.question.split("\n")[-1],
            "target": asked.answer,
        }
        for row in open_suite("babilong", settings).documents(settings.lengths[0], chat)
        for asked in row.queries
    ]
    (folder / f"{name}.json").write_text(json.dumps(rows))
