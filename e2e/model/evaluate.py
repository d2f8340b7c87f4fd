#!/usr/bin/env python3
"""Measures the tool search by nDCG@5, beside plain BM25 over names and descriptions.

Usage: evaluate.py CHECKOUT

CHECKOUT is a copy of HowieHwong/MetaTool (ToolE) or of icip-cas/LiveMCPBench. The labels are
those of each data set's authors.
"""

import csv
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

Tool = dict[str, Any]
Query = tuple[str, set[str]]


def load(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_toole(root: Path) -> tuple[list[Tool], list[Query]]:
    """Every single-tool query."""
    described = load(root / "dataset/plugin_des.json")
    tools = [{"name": name, "description": text} for name, text in described.items()]
    with open(root / "dataset/data/all_clean_data.csv", encoding="utf-8", newline="") as file:
        return tools, [(row["Query"], {row["Tool"]}) for row in csv.DictReader(file)]


def read_live_mcp_bench(root: Path) -> tuple[list[Tool], list[Query]]:
    """The tools of real servers. A query is the steps of a task, and wants the task's tools."""
    packages = load(root / "tools/LiveMCPTool/tools.json")
    servers = [server for package in packages for server in package["tools"].values()]
    tools = {tool["name"]: tool for server in servers for tool in server["tools"]}
    queries = []
    for task in load(root / "annotated_data/all_annotations.json"):
        labels = task["Annotator Metadata"]
        if wanted := set(re.findall(r"[\w.-]+", labels["Tools"])) & set(tools):
            queries.append((labels["Steps"], wanted))
    return list(tools.values()), queries


def rank_by_library(tools: list[Tool], queries: list[str]) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "queries.json")
        file.write_text(json.dumps([tools, queries]))
        command = "cargo test --quiet --all-features --test model -- --ignored evaluation::rank"
        environment = {**os.environ, "MCP_DIAL_QUERIES": str(file)}
        subprocess.run(command.split(), cwd=Path(__file__).parents[2], env=environment, check=True)
        return list(load(file))


def rank_by_plain_bm25(tools: list[Tool], queries: list[str]) -> list[list[str]]:
    def words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+", text.lower())

    texts = {tool["name"]: words(f"{tool['name']} {tool['description']}") for tool in tools}
    average = statistics.mean(map(len, texts.values()))
    weights: dict[str, dict[str, float]] = defaultdict(dict)
    for name, text in texts.items():
        for word, count in Counter(text).items():
            weights[word][name] = count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(text) / average))
    rankings = []
    for query in queries:
        scores: dict[str, float] = defaultdict(float)
        for word in words(query):
            rarity = math.log(
                1 + (len(tools) - len(weights[word]) + 0.5) / (len(weights[word]) + 0.5)
            )
            for name, weight in weights[word].items():
                scores[name] += rarity * weight
        rankings.append(sorted(scores, key=scores.__getitem__, reverse=True)[:5])
    return rankings


def ndcg(found: list[str], wanted: set[str]) -> float:
    gains = [1 / math.log2(rank + 2) for rank in range(5)]
    gained = sum(gains[rank] for rank, name in enumerate(found) if name in wanted)
    return gained / sum(gains[: len(wanted)])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    root = Path(sys.argv[1])
    tools, queries = read_toole(root) if (root / "dataset").is_dir() else read_live_mcp_bench(root)
    texts, wanted = [text for text, _ in queries], [names for _, names in queries]
    plain = list(map(ndcg, rank_by_plain_bm25(tools, texts), wanted))
    ours = list(map(ndcg, rank_by_library(tools, texts), wanted))
    gains = [new - old for new, old in zip(ours, plain, strict=True)]
    margin = 1.96 * statistics.stdev(gains) / math.sqrt(len(gains))
    print(f"{len(tools)} tools, {len(queries)} queries")
    print(f"nDCG@5: {statistics.mean(ours):.3f}; plain BM25: {statistics.mean(plain):.3f}")
    print(f"gain: {statistics.mean(gains):.3f} ± {margin:.3f} (95%)")


main()
